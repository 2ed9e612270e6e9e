"""What a failure on S3 means, and what to do about it. The library's own words come first."""

import errno

from sc_core.base.errors import SelfcorrectError, TransientError, describe

CHECK_KEYS = "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and what they may do there."
TOKEN_CODES = ("ExpiredToken", "InvalidToken", "TokenRefreshRequired")
#: A busy server's, and that of two writes at once.
PASSING_CODES = ("RequestTimeout", "OperationAborted", "ConditionalRequestConflict", "429")
NOT_IMPLEMENTED = 501
FULL_DISK = (errno.ENOSPC, errno.EDQUOT)


def answer_behind(error: BaseException) -> tuple[int | None, str | None]:
    """The status and code that the server gave, if any. s3fs keeps botocore's error as a cause."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(response := getattr(cause, "response", None), dict):
            status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
            if status == 404 and getattr(cause, "operation_name", None) == "HeadBucket":
                return status, "NoSuchBucket"  # This answer has no body to hold the code.
            return status, response.get("Error", {}).get("Code")
        cause = cause.__cause__
    return None, None


def is_missing_bucket(error: BaseException) -> bool:
    return answer_behind(error)[1] == "NoSuchBucket"


def explained(url: str, error: Exception) -> SelfcorrectError:
    status, code = answer_behind(error)
    if status is None or status < 300:
        return _unanswered(f"Cannot use {url} ({describe(error)}).", error)
    words = getattr(error, "strerror", None) or str(error)
    said = f"Cannot use {url}: the server answered {status} ({code}: {words:.200})."
    if code in TOKEN_CODES:
        fix = "It refuses the session token. Renew AWS_SESSION_TOKEN, or unset it."
    elif code == "400":  # The answer to a HEAD request has no body to say why.
        fix = "A session token may have run out. Check AWS_SESSION_TOKEN and AWS_DEFAULT_REGION."
    elif status in (401, 403):
        fix = f"Access is denied. {CHECK_KEYS}"
    elif code == "NoSuchBucket":
        fix = "There is no such bucket. Create it, or check its name and AWS_ENDPOINT_URL."
    elif status == NOT_IMPLEMENTED:
        fix = "It does not implement this part of S3. Upgrade it, or use another."
    elif status >= 500 or code in PASSING_CODES:
        return TransientError(f"{said} It is busy or failing. Run again later.")
    else:
        fix = "Check the address, AWS_ENDPOINT_URL and AWS_DEFAULT_REGION."
    return SelfcorrectError(f"{said} {fix}")


def _unanswered(said: str, error: Exception) -> SelfcorrectError:
    from botocore import exceptions

    network = (
        *(exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError),
        *(ConnectionError, TimeoutError),
    )
    if isinstance(error, exceptions.BotoCoreError) and not isinstance(error, network):
        return SelfcorrectError(f"{said} Check AWS_ACCESS_KEY_ID and the other AWS_ variables.")
    if isinstance(error, FileNotFoundError) and error.errno is None:
        return SelfcorrectError(f"{said} Check the address and AWS_ENDPOINT_URL.")
    if isinstance(error, OSError) and (error.filename or error.errno in FULL_DISK):
        return SelfcorrectError(f"{said} Check this machine's free disk space and permissions.")
    return TransientError(f"{said} Check the network and AWS_ENDPOINT_URL, then run again.")
