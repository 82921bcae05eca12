from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """An immutable value that is stored in journals. Its fields are part of the format in docs/formats.md."""

    model_config = ConfigDict(frozen=True, defer_build=True)
