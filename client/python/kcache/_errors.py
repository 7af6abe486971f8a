"""The exceptions for what libkcache or the driver reports. A wrong argument raises Python's own."""

from __future__ import annotations


class Error(Exception):
    """A failure, with its `code` (such as "no_daemon"), its one-sentence `message` and its `log`."""

    __module__ = "kcache"

    def __init__(self, code: str, message: str, log: str = "") -> None:
        super().__init__(code, message, log)  # pickle passes these to __init__ again
        self.code, self.message, self.log = code, message, log
        if log.strip():
            self.__notes__ = [log.rstrip()]  # A traceback shows notes, from Python 3.11.

    def __str__(self) -> str:
        return self.message


class CompileError(Error):
    """The source does not compile or link. The message is the first error, and the log has all."""

    __module__ = "kcache"


class NotFoundError(Error, LookupError):
    """There is no such module, kernel or variable."""

    __module__ = "kcache"


class FaultError(Error):
    """The executor has ended, as after a kernel's fault, and queued work was lost."""

    __module__ = "kcache"


_CLASSES = {"compile": CompileError, "link": CompileError, "not_found": NotFoundError, "fault": FaultError}


def error_for(code: str, message: str, log: str = "") -> Error:
    # The daemon's cure for a missing arch is worded for the command line.
    message = message.replace("as in --arch sm_90", 'as in arch="sm_90"')
    return _CLASSES.get(code, Error)(code, message, log)


def type_name(value: object) -> str:
    """The value's type as a message names it: "str" or "numpy.ndarray"."""
    kind = type(value)
    package = str(kind.__module__).partition(".")[0]
    return kind.__name__ if package in ("builtins", "__main__") else f"{package}.{kind.__name__}"


def a_type(value: object) -> str:
    """The same with its article: "an int"."""
    name = type_name(value)
    return f"{'an' if name[0] in 'aeioAEIO' else 'a'} {name}"
