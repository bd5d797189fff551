"""Settings: options over `TRUERATE_*` variables over `truerate.toml`."""

import os
import re
import tomllib
from datetime import UTC, date, datetime, timedelta
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode, SettingsConfigDict

from truerate.errors import SettingsError
from truerate.schedule import Schedule, check_cron
from truerate.secrets import Secrets, read_text

FILE_NAME = "truerate.toml"
# How far a job's scheduled time may lie from now: a clock can be fast, and a pod can wait for days.
_EARLIEST_START, _LATEST_START = timedelta(days=-1), timedelta(days=5)
_NEVER_SOURCES = ("artifacts", "output", "positive", "timezone", "unlabelled", "webhook")

Level = bool | int | float | str  # a class, or a category of a feature
Method = Literal["auto", "platt", "beta", "isotonic", "temperature", "matrix", "none"]
Library = Literal["lightgbm", "xgboost"]


def _split(value: object) -> object:
    """Accept `a,b` for a list, as variables and flags give it."""
    if isinstance(value, str):
        return [name for part in value.strip("[]").split(",") if (name := part.strip(' "'))]
    return value


Names = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split)]
Place = Annotated[str, BeforeValidator(lambda v: str(v) if isinstance(v, Path) else v)]
Share = Annotated[float, Field(ge=0, le=1)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class SourceSettings(_Table):
    """A name that queries can use as a table."""

    uri: Place = Field(repr=False)
    table: str | None = None
    query: str | None = Field(default=None, repr=False)
    driver: str | None = None
    options: dict[str, str] = Field(default={}, repr=False)

    @model_validator(mode="before")
    @classmethod
    def _from_location(cls, value: object) -> object:
        return {"uri": value} if isinstance(value, str | Path) else value


class Decision(_Table):
    """How probabilities become a class."""

    rule: Literal["argmax", "threshold", "costs", "per_class", "macro_f1"] | None = None
    threshold: Share | None = None
    thresholds: dict[str, Share] = {}
    costs: dict[str, dict[str, float]] = {}
    max_accuracy_drop: Share = 0.02

    @property
    def chosen(self) -> str | None:
        """The rule that was named, or that its numbers imply."""
        implied = {"threshold": self.threshold is not None, "costs": self.costs}
        implied["per_class"] = self.thresholds
        return self.rule or next((rule for rule, given in implied.items() if given), None)


class Train(_Table):
    """How `train` fits a model."""

    library: Library = "lightgbm"
    method: Method = "auto"
    time_column: str | None = None
    entity: Names = ()
    exclude: Names = ()
    class_weight: Literal["none", "balanced"] = "none"
    weight_power: Share = 1.0
    scale_pos_weight: float | None = Field(default=None, gt=0)
    prune: bool = False
    prefer: Names = ()
    tune: bool = False
    trials: int = Field(default=40, ge=1)
    tune_seconds: float | None = Field(default=None, gt=0)
    seed: int = Field(default=0, ge=0, lt=2**31)
    parameters: dict[str, Any] = {}


class Settings(BaseSettings):
    """Everything that a project can set. `Settings.load` reads it from a file."""

    model_config = SettingsConfigDict(
        env_prefix="TRUERATE_",
        env_nested_delimiter="__",
        env_ignore_empty=True,
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,
    )

    folder: Path = Field(default_factory=Path.cwd)  # where relative paths start
    name: str | None = Field(default=None, min_length=1, max_length=100)
    features: Place | None = Field(default=None, repr=False)
    labels: Place | None = Field(default=None, repr=False)
    events: Place | None = Field(default=None, repr=False)
    event_lag_days: int = Field(default=0, ge=0, le=3650)
    training: Place | None = Field(default=None, repr=False)
    id: Names = ()
    segments: Names = ()
    keep: Names = ()
    monitored: str | None = None
    horizon_days: int | None = Field(default=None, ge=0, le=36_500)
    unlabelled: Level | None = None
    positive: Level | None = None
    label_name: str | None = Field(default=None, min_length=1, max_length=100)
    artifacts: Place = Field(default="artifacts", repr=False)
    output: Place = Field(default="output", repr=False)
    timezone: str = "UTC"
    reasons: int = Field(default=0, ge=0, le=100)
    reason_texts: dict[str, str] = {}
    challengers: Names = ()
    allow_broken: Names = ()
    schedule: Annotated[str, AfterValidator(check_cron)] | None = None
    catch_up_days: int = Field(default=7, ge=0, le=3650)
    min_coverage: Share = 0.95
    restatement_days: int = Field(default=7, ge=0, le=3650)
    tolerance: float = Field(default=0.10, ge=0)
    webhook: str | None = Field(default=None, repr=False)
    metrics: Place | None = Field(default=None, repr=False)
    recalibrate_nightly: bool = False
    chunk_rows: int = Field(default=65_536, ge=1)
    threads: int | None = Field(default=None, ge=1)
    memory_limit: str | None = None
    retries: int = Field(default=3, ge=0, le=10)
    timeout_seconds: float = Field(default=300, gt=0, le=86_400)
    scheduler: str | None = Field(default=None, repr=False)
    staging: Place | None = Field(default=None, repr=False)
    job_name: str | None = None
    sources: dict[str, SourceSettings] = {}
    train: Train = Train()
    decision: Decision = Decision()

    @classmethod
    def load(cls, config: str | Path | None = None, **options: Any) -> Self:
        """Read `config`, or else `truerate.toml` here if there is one. `options` come first."""
        config = config or os.environ.get("TRUERATE_CONFIG")
        path = Path(config or FILE_NAME).absolute()
        path = path / FILE_NAME if path.is_dir() else path
        try:
            written = tomllib.loads(read_text(path)) if config or path.exists() else {}
        except tomllib.TOMLDecodeError as error:
            raise SettingsError(
                f"{path} is not valid TOML: {error}. Text needs straight quotes, and a path "
                "needs forward slashes."
            ) from None
        layers = (
            written | {"folder": path.parent / str(written.get("folder", ""))},
            EnvSettingsSource(cls)(),
            options,
        )
        try:
            return cls(**_merged(*layers))
        except ValidationError as error:
            problems = "\n".join(dict.fromkeys(_explain(dict(e)) for e in error.errors()))
            raise SettingsError(f"The settings are wrong ({path}):\n{problems}") from None

    def changed(self, **options: Any) -> Self:
        """Return these settings with some replaced. An option that is None changes nothing."""
        try:
            return type(self)(**_merged(self.model_dump(), options))
        except ValidationError as error:
            raise SettingsError("\n".join(_explain(dict(e)) for e in error.errors())) from None

    @field_validator("folder")
    @classmethod
    def _absolute(cls, folder: Path) -> Path:
        return folder.absolute()

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except KeyError, OSError, ValueError:
            raise ValueError("name a time zone such as UTC or America/New_York") from None
        return name

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.labels and self.horizon_days is None:
            raise ValueError("with labels, set horizon_days: the days until outcomes are complete")
        if self.labels and self.events:
            raise ValueError("set labels or events, and not both: events give the labels")
        if self.events and not self.horizon_days:
            raise ValueError("with events, set horizon_days to 1 or more: the days that one counts")
        if misplaced := sorted(self.sources.keys() & set(_NEVER_SOURCES)):
            raise ValueError(f"{misplaced[0]} stands under [sources]. Move it above that line.")
        return self

    def secrets(self) -> Secrets:
        """Return the credentials in these settings, and in the variables that they use."""
        secrets, sources = Secrets(), self.sources.values()
        queries = self.features, self.labels, self.events, self.training
        tables = *queries, *(source.uri for source in sources)
        for text in filter(
            None, (*tables, self.artifacts, self.output, self.staging, self.scheduler, self.metrics)
        ):
            secrets.add_setting(text)
        for source in sources:
            for name, value in source.options.items():
                secrets.add_option(name, value)
        if self.webhook:
            secrets.add_webhook(self.webhook)
        return secrets

    @property
    def has_outcomes(self) -> bool:
        """Whether anything says what happened to the scored rows."""
        return bool(self.labels or self.events)

    @property
    def days_to_mature(self) -> int:
        """The days from a score until its outcome is known: late events have come by then too."""
        return (self.horizon_days or 0) + (self.event_lag_days if self.events else 0)

    @property
    def due(self) -> Schedule:
        return Schedule(self.schedule, self.timezone)

    def today(self) -> date:
        """Return the date on which a CronJob was due, or else the date now."""
        moment = datetime.now(UTC)
        # A CronJob ends a Job's name with the minutes since 1970. A person may end it with any
        # number, such as the date 25012027.
        if suffix := re.search(r"-(\d{8})$", self.job_name or ""):
            due = datetime.fromtimestamp(int(suffix[1]) * 60, UTC)
            if _EARLIEST_START <= moment - due <= _LATEST_START:
                moment = due
        return moment.astimezone(ZoneInfo(self.timezone)).date()


def _merged(*layers: dict[str, Any]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for name, value in (item for layer in layers for item in layer.items()):
        if isinstance(value, dict) and isinstance(merged.get(name, {}), dict):
            merged[name] = _merged(merged.get(name, {}), value)
        elif value is not None:
            merged[name] = value
    return merged


def _explain(error: dict[str, Any]) -> str:
    *tables, name = [str(part) for part in error["loc"]] or [""]
    where, message = ".".join([*tables, name]), error["msg"].removeprefix("Value error, ")
    if tables and name in Settings.model_fields:
        return f"- {name} stands under [{'.'.join(tables)}]. Move it above the first [table]."
    if error["type"] != "extra_forbidden":
        return f"- {where}: {message}" if where else f"- {message}"
    models: dict[str, type[BaseModel]] = {
        "sources": SourceSettings,
        "train": Train,
        "decision": Decision,
    }
    known = (models[tables[0]] if tables else Settings).model_fields
    nearest = get_close_matches(name.lower(), known, 1, cutoff=0)[0]
    return f"- {where} is not a setting. Did you mean {nearest}?"
