"""Expected failures. Each message is one line that says what to do next."""


class Error(Exception):
    """Base of every error that otel-traj raises on purpose."""


class SetupError(Error):
    """A setting, the installation or the machine needs a change before this can work."""


class AccessError(SetupError):
    """The service did not let this caller in."""


class InvalidInputError(Error):
    """The input can never be accepted as it is."""


class TooLargeError(InvalidInputError):
    """The request is past a receiver's limit. A smaller one may be accepted."""


class NotFoundError(Error):
    """No trajectory has this id."""


class UnavailableError(Error):
    """The service, the database or a model cannot be reached now. Trying again later may work."""


class ReplayError(Error, AssertionError):
    """The program did not do what the recorded run did. The message has several lines, with the difference."""


def why_unreached(place: str, error: Exception, fix: str) -> str:
    """The message for a request that got no answer."""
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return (
            f"The certificate of {place} is not trusted. "
            "Use a name that it has, and for a private CA set SSL_CERT_FILE to a bundle with the CA's certificate."
        )
    return f"Nobody answers at {place} ({type(error).__name__}). {fix}"
