"""Ask a model through its vendor's SDK, and name each way in which that can fail."""

import json
import os
import re
import time
from importlib import import_module
from types import ModuleType
from typing import Any

from leakgym.core import __version__
from leakgym.core.extras import needs_extra
from leakgym.core.files import valid_text
from leakgym.runs.batch.policy import AgentError, AgentStoppedError
from leakgym.runs.config.schema import ModelSection
from leakgym.runs.models.wire import WIRES, Completion, Json
from leakgym.runs.records.failures import Redactor

LONGEST_BACKOFF = 60.0
MOST_REPLY_BYTES = 32 << 20
ADVICE = {
    401: "Check the key in the variable that api_key_env names, and key_header.",
    403: "Check that the key may use this model.",
    404: "Check base_url and model.",
}
# The status alone does not show that the conversation is at fault: an account without credit gets a 400 too.
OVERFLOW = re.compile(
    r"context[ _](length|window|size|limit)|(prompt|input|string)( is)? too long|(model|prompt|input) length"
    r"|maximum number of tokens|model token limit|max_new_tokens. must be",
    re.IGNORECASE,
)
FILTERED = re.compile(r"content[ _](filter|policy|management)|invalid_prompt", re.IGNORECASE)


class BrokenReplyError(AgentError):
    """The status was 200, and no whole reply followed. The SDKs do not retry that."""


def import_sdk(api: str) -> ModuleType:
    with needs_extra(api):
        return import_module(api)


class Endpoint:
    """One model, for one episode. The SDK retries a failed connection and statuses 408, 409, 429 and 5xx."""

    def __init__(self, model: ModelSection, redact: Redactor) -> None:
        self.wire, self._sdk, self._model, self._redact = WIRES[model.api], import_sdk(model.api), model, redact
        given = {name.lower(): value for name, value in model.headers.items()}
        usual = {"content-type": "application/json", "user-agent": f"leakgym/{__version__}"}
        self._headers = usual | self.wire.headers(model) | given | _key_header(model)
        # A redirect could take the key to another address. Without an api_key, an SDK would look for one of its own.
        http = self._sdk.DefaultHttpxClient(follow_redirects=False, event_hooks={"request": [self._before_try]})
        url = self.wire.base_url(model.base_url)
        self._client = self._sdk.Client(api_key="unused", base_url=url, timeout=model.timeout, http_client=http)
        self._tries: list[float] = []
        """When each try at the current request began."""
        self.seconds_lost = 0.0

    def ask(self, system: str, messages: list[Json]) -> Completion:
        retries, wait, self._tries = self._model.retries, self._model.backoff, []
        # A model can write a lone surrogate, which UTF-8 cannot carry back.
        messages = json.loads(valid_text(json.dumps(messages, ensure_ascii=False)))
        while True:
            self._client.max_retries = retries - len(self._tries)
            try:
                reply = self._parse(self._request(system, messages))
            except AgentError as error:
                if not isinstance(error, BrokenReplyError) or len(self._tries) > retries:
                    error.args = (f"{error} (try {len(self._tries)} of {retries + 1})",)
                    raise
                time.sleep(wait)
                wait = min(2 * wait, LONGEST_BACKOFF)
            else:
                self.seconds_lost += self._tries[-1] - self._tries[0]
                return reply

    def close(self) -> None:
        self._client.close()

    def _before_try(self, request: Any) -> None:
        """Replace the headers, since the SDKs add keys and account ids from their own environment variables."""
        self._tries.append(time.monotonic())
        kept = {name: value for name, value in request.headers.items() if name.startswith("x-stainless-")}
        framing = {"host": request.url.netloc.decode(), "content-length": str(len(request.content))}
        request.headers.clear()
        request.headers.update(kept | framing | self._headers)  # the SDKs read their x-stainless ones back

    def _request(self, system: str, messages: list[Json]) -> str:
        url, sdk = self._model.base_url, self._sdk
        try:
            with self.wire.send(self._client, self._model, system, messages) as response:
                return self._read(response)
        except sdk.APIStatusError as error:
            raise _status_error(url, error.status_code, error.response.text) from None
        except sdk.APITimeoutError:
            raise AgentError("api_timeout", f"{url} gave no answer within {self._model.timeout:g} s.") from None
        except sdk.APIConnectionError as error:
            raise AgentError("api_connection", f"The connection to {url} failed: {error.__cause__ or error}") from None

    def _read(self, response: Any) -> str:
        """An SDK's timeout starts anew with each byte, and gateways send blanks to keep a connection open."""
        url, deadline, content = self._model.base_url, self._tries[-1] + self._model.timeout, bytearray()
        try:
            for piece in response.iter_bytes():
                content += piece
                if time.monotonic() > deadline or len(content) > MOST_REPLY_BYTES:
                    break
        except Exception as error:  # from the HTTP library, which differs between the SDKs' versions
            if time.monotonic() <= deadline:
                raise BrokenReplyError("api_connection", f"The connection to {url} failed: {error}") from None
        if time.monotonic() > deadline:
            raise BrokenReplyError("api_timeout", f"{url} gave no whole answer within {self._model.timeout:g} s.")
        if len(content) > MOST_REPLY_BYTES:
            raise BrokenReplyError("api_malformed", f"{url} sent over {MOST_REPLY_BYTES} bytes.")
        return content.decode(errors="replace").strip()

    def _parse(self, text: str) -> Completion:
        said = f"{self._model.base_url} answered: {text or 'nothing'}"
        try:
            # Redacted first, so that an echoed key reaches neither the sandbox nor the record.
            reply = self.wire.reply(self._redact(json.loads(text)), self._model.tools)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            kind = "api_malformed" if text else "api_empty"
            raise BrokenReplyError(kind, f"This is no {self._model.api} reply. {said}") from None
        if reply.stop_reason in ("error", "abort"):  # a gateway or vLLM gave up halfway
            raise BrokenReplyError("api_server", said)
        if not (reply.text.strip() or reply.calls or reply.stop_reason):  # a model's own silence has a stop reason
            raise BrokenReplyError("api_empty", said)
        return reply


def _key_header(model: ModelSection) -> dict[str, str]:
    if not model.api_key_env:
        return {}
    key, header = os.environ.get(model.api_key_env, "").strip(), model.key_header.lower()
    if not key:
        raise AgentError("api_auth", f"The variable {model.api_key_env} is not set where this episode ran. Set it.")
    return {header: f"Bearer {key}" if header == "authorization" else key}


def _status_error(url: str, status: int, text: str) -> AgentError:
    said = f"{url} answered {status}: {text.strip() or 'nothing'} {ADVICE.get(status, '')}".strip()
    if status == 413 or (status in (400, 422) and OVERFLOW.search(text)):
        return AgentStoppedError("context_overflow", said)
    if status in (400, 422) and FILTERED.search(text):
        return AgentStoppedError("refusal", said)
    if status in (408, 409) or status >= 500:
        return AgentError("api_server", said)
    return AgentError({401: "api_auth", 403: "api_auth", 429: "api_rate_limit"}.get(status, "api_rejected"), said)
