"""The `page` query parameter of paginated lists."""

from typing import Annotated

from pydantic import Field

from app.core.model import Model

PageNumber = Annotated[int, Field(ge=1, le=100_000)]


class PageParameters(Model):
    page: PageNumber = 1
