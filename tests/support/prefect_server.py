"""A real Prefect server, and Prefect's own commands."""

import os
import re
import subprocess
import sys
from pathlib import Path

import httpx

from sc_flows.private_server import NO_TELEMETRY
from support.processes import free_port

PREFECT = str(Path(sys.executable).with_name("prefect"))


class Server:
    def __init__(self, home):
        self.port, self.home = free_port(), home
        self.url = f"http://127.0.0.1:{self.port}/api"
        self.env = {
            name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")
        }
        self.env |= NO_TELEMETRY | {
            "PREFECT_HOME": str(home),
            "PREFECT_API_URL": self.url,
            "PREFECT_RUNNER_POLL_FREQUENCY": "2",
            "COLUMNS": "200",
        }

    def command(self, *arguments, **options):
        return subprocess.run(
            [PREFECT, *arguments],
            env=self.env,
            capture_output=True,
            text=True,
            timeout=400,
            **options,
        )

    def run(self, deployment, **parameters):
        """The exit code and the flow run's id."""
        flags = [part for name, value in parameters.items() for part in ("-p", f"{name}={value}")]
        done = self.command("deployment", "run", deployment, *flags, "--watch")
        return done.returncode, re.search(r"UUID: (\S+)", done.stdout)[1]

    def state(self, flow_run):
        return httpx.get(f"{self.url}/flow_runs/{flow_run}").json()["state"]

    def find(self, kind, flow_run):
        query = {"flow_runs": {"id": {"any_": [flow_run]}}}
        return httpx.post(f"{self.url}/{kind}/filter", json=query).json()

    def task_states(self, flow_run):
        """Wait for what you expect here and in `logs`: both may lag behind the flow run's state."""
        return {(task["name"], task["state_name"]) for task in self.find("task_runs", flow_run)}

    def logs(self, flow_run):
        query = {"logs": {"flow_run_id": {"any_": [flow_run]}}}
        lines = httpx.post(f"{self.url}/logs/filter", json=query).json()
        return "\n".join(line["message"] for line in lines)
