"""Deploy windows and freezes, as wall-clock times in the target's time zone."""

from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Any, Literal, Self, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from releasegate.domain.config.values import Section

Day = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
DAYS: tuple[Day, ...] = get_args(Day)


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        close = [zone for zone in available_timezones() if zone.lower().endswith(name.split("/")[-1].lower())]
        raise ValueError(f'no time zone "{name}"; write it like "{min(close, default="Europe/Berlin")}"') from None
    return name


def _clock(value: Any) -> Any:
    if not isinstance(value, str | time):
        raise ValueError(f'{value!r} is not a time of day; write it like "09:00"')
    return {"24:00": "00:00"}.get(value, value.zfill(5)) if isinstance(value, str) else value


TimeZone = Annotated[str, AfterValidator(_zone)]
Clock = Annotated[time, BeforeValidator(_clock)]


class Window(Section):
    """Open from `start` on each of `days`. An `end` that is not after `start` lies in the next day."""

    days: tuple[Annotated[Day, BeforeValidator(lambda day: str(day)[:3].lower())], ...] = Field(DAYS, min_length=1)
    start: Clock
    end: Clock

    def on(self, day: date, zone: ZoneInfo) -> tuple[datetime, datetime]:
        last_day = day if self.end > self.start else day + timedelta(days=1)
        opens, closes = datetime.combine(day, self.start, zone), datetime.combine(last_day, self.end, zone)
        return opens.astimezone(UTC), closes.astimezone(UTC)


class Freeze(Section):
    start: datetime
    end: datetime
    reason: str = ""

    @field_validator("end", mode="before")
    @classmethod
    def _bare_date_lasts_all_day(cls, value: Any) -> Any:
        day = date.fromisoformat(value) if isinstance(value, str) and len(value) == len("2027-01-31") else value
        return day + timedelta(days=1) if type(day) is date else value

    @model_validator(mode="after")
    def _ends_after_start(self) -> Self:
        if self.end.replace(tzinfo=None) <= self.start.replace(tzinfo=None):
            raise ValueError("a freeze must end after it starts")
        return self

    def span(self, zone: ZoneInfo) -> tuple[datetime, datetime]:
        start, end = (at.replace(tzinfo=at.tzinfo or zone).astimezone(UTC) for at in (self.start, self.end))
        return start, end
