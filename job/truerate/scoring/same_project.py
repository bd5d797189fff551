"""Refuse to add to an output that another project wrote, wherever that can be told.

A `name` tells for certain. Without one, the output's last night is compared with this project.
"""

from collections.abc import Iterable

from truerate.bundle.details import Details
from truerate.bundle.manifest import Manifest
from truerate.columns.names import folded
from truerate.errors import listing
from truerate.project import Project
from truerate.warehouse.output.ownership import OtherProject, project_name


def require_same_project(project: Project, *, version: str | None) -> None:
    """Compare the ids and, given the `version` that is to score, its classes and features."""
    if not (last := last_night(project)):
        return
    ids, is_named = _folded(project.settings.id), bool(project_name(project.output))
    has_other_ids = bool(ids) and ids - {"score_date"} != _folded(last.ids)
    if has_other_ids and not is_named:
        raise _refusal(
            project,
            f"the id {listing(last.ids)}",
            "set name, and score one night with that id first",
        )
    if not version or project.store.has(last.model_version):
        return
    manifest = project.store.manifest(project.store.resolve(version))
    if not manifest or manifest.model.id == last.model_id:
        return
    keep = f"put {last.model_version} back in artifacts for one night"
    if has_other_ids:
        raise _refusal(project, f"the id {listing(last.ids)}", keep)
    if _folded(manifest.classes.names) != _folded(last.classes.names):
        raise _refusal(project, f"the classes {listing(last.classes)}", keep)
    if not is_named and _has_mostly_other_features(manifest, last):
        raise _refusal(project, f"other features, such as {listing(_features(last), 4)}", keep)


def last_night(project: Project) -> Details | None:
    day = project.output.last_date("run_details")
    if not (attempts := project.output.rows("run_details", day, day) if day else []):
        return None
    return Details.from_json(max(attempts, key=lambda row: row["run_id"])["details"])


def _features(night: Details) -> list[str]:
    return [row.feature for row in night.drift if not row.feature.startswith("(score)")]


def _has_mostly_other_features(manifest: Manifest, night: Details) -> bool:
    """Go by the shorter list, since retraining often adds or drops many features."""
    ours, theirs = _folded(feature.name for feature in manifest.features), _folded(_features(night))
    return len(ours & theirs) < min(len(ours), len(theirs)) / 2


def _folded(names: Iterable[str]) -> set[str]:
    return set(map(folded, names))


def _refusal(project: Project, difference: str, remedy: str) -> OtherProject:
    return OtherProject(
        f"The output {project.output.location.shown} seems to be another project's: its last "
        f"night had {difference}. Nothing was changed. Give each project its own output. If this "
        f"project wrote it, {remedy}."
    )
