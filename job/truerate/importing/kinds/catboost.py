"""CatBoost on its own, which stays in its library's format."""

from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from truerate.calibration.links import Link
from truerate.columns.categories import as_level
from truerate.columns.features import Feature
from truerate.importing import probes
from truerate.importing.columns import feature_names
from truerate.importing.kinds.converted import Converted
from truerate.importing.kinds.data_forms import levels_in
from truerate.importing.options import ImportOptions
from truerate.importing.saved.model import Saved
from truerate.importing.saved.wrappers import library_of, unwrapped
from truerate.model.interface import ModelInfo
from truerate.model.libraries.calls import by_output, predict_proba

_LINKS: dict[str, Link] = {
    "Logloss": "logistic",
    "CrossEntropy": "logistic",
    "MultiClass": "softmax",
    "MultiClassOneVsAll": "logistic",
}


def convert_catboost(saved: Saved, options: ImportOptions) -> Converted | None:
    """Return None for any other model, and for one with text or embedding features."""
    model = unwrapped(saved.estimator)
    if library_of(model) != "catboost" or not (link := _link(model)):
        return None
    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        return None
    with TemporaryDirectory() as folder:
        model.save_model(str(path := Path(folder, "model.cbm")))
        content = path.read_bytes()
    info = ModelInfo(
        "catboost",
        "model.cbm",
        sha256(content).hexdigest(),
        probes.library_version("catboost"),
        link,
    )

    categorical, borders = model.get_cat_feature_indices(), model.get_borders()
    features, choices = [], list[Any]()
    for index, name in enumerate(feature_names(saved, options)):
        if index in categorical:  # the file holds only hashes of its levels
            given = options.levels.get(name) or levels_in(options.data_column(name))
            features.append(Feature(name, "any", tuple(map(as_level, given))))
            choices.append(features[-1].levels or ("0", "1"))
        else:
            features.append(Feature(name))
            near = np.array([x for x in borders.get(index, ()) if abs(x) < 1e30] or [0], np.float32)
            choices.append(np.append(near, np.nextafter(near, np.inf)).tolist())
    columns = probes.made_up_columns(choices, [], probes.N_PROBES)
    frame = pd.DataFrame(dict(zip(model.feature_names_, columns, strict=True)))
    return Converted(
        info,
        content,
        tuple(features),
        {feature.name: tuple(x) for feature, x in zip(features, columns, strict=True)},
        by_output(model.predict(frame, "RawFormulaVal")),
        predict_proba(model, frame),
    )


def _link(model: Any) -> Link | None:
    loss = model.get_all_params().get("loss_function", "").partition(":")[0]
    if len(model.classes_) == 2 and loss.startswith("MultiClass"):
        return "logistic" if loss == "MultiClass" else None  # of the two scores' difference
    return _LINKS.get(loss)
