"""Where a server is and how to trust it, for the labs that open a socket of their own."""

import re
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from loopdesign.lab import InputError, LabOptions

LOOPBACK = ("localhost", "127.0.0.1", "::1")


def check_variable_name(secret: str, name: str | None) -> None:
    """The spec is stored, so a secret typed in place of its variable is refused, and not repeated."""
    if name is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
        raise InputError(
            f"campaign.toml, lab.{secret}_env: expected the name of an environment variable in capitals, "
            f'like "ROBOT_{secret.upper()}", and not the {secret} itself.'
        )


class Endpoint(LabOptions):
    host: str = Field(pattern=r"^[\w.:-]+$", description="a host name or IP address")
    port: int = Field(ge=1, le=65535)
    tls: bool = True
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None

    @property
    def address(self) -> str:
        return f"{self.host} port {self.port}"

    def tls_files(self, folder: Path) -> list[Path | None]:
        """The authority to trust, and the client's own certificate and key."""
        names = {"ca_file": self.ca_file, "cert_file": self.cert_file, "key_file": self.key_file}
        for key, name in names.items():
            if name and not (folder / name).is_file():
                raise InputError(f'campaign.toml, lab.{key}: found "{name}", which is not a file. Check the path.')
        return [folder / name if name else None for name in names.values()]

    @model_validator(mode="after")
    def _check_tls(self) -> Self:
        if bool(self.cert_file) != bool(self.key_file):
            raise ValueError("`cert_file` and `key_file` go together. Give both or neither")
        if not self.tls and (self.ca_file or self.cert_file):
            raise ValueError("found a certificate and tls = false. Drop one of them")
        return self
