# The gateway. docs/reference/deployment.md says how to run it.
FROM python:3.11-slim

WORKDIR /source
COPY constraints.txt ./
# PyTorch's usual build brings gigabytes of CUDA libraries. uv knows where the CPU build is kept.
RUN pip install --no-cache-dir uv \
    && (uv pip install --system --no-cache --torch-backend cpu -c constraints.txt torch \
        || echo "PyTorch's CPU build cannot be had here, so the next step installs the usual one.") \
    && pip uninstall --yes uv
COPY pyproject.toml README.md LICENSE ./
COPY selfcorrect selfcorrect
COPY flows flows
COPY sc_tasks sc_tasks
COPY storage storage
COPY sql sql
COPY sc_core sc_core
RUN pip install --no-cache-dir -c constraints.txt '.[serve,s3]'

# A cache that any user id can write to, so that the container can run as the owner of its volume.
ENV HF_HOME=/tmp/huggingface SELFCORRECT_CACHE=/tmp/selfcorrect
RUN useradd --create-home gateway
USER gateway
WORKDIR /project
EXPOSE 8000
HEALTHCHECK --start-period=120s CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/ready')"]
# On this address the gateway starts only with SELFCORRECT_API_KEY, or with --open.
ENTRYPOINT ["selfcorrect", "serve", "--host", "0.0.0.0"]
CMD ["settings.toml"]
