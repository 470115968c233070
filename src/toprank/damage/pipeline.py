"""A whole run, from the user's inputs to the files in RUN."""

import numpy as np

from toprank.damage.audit.audits import Audits
from toprank.damage.audit.count import estimate
from toprank.damage.features import extract
from toprank.damage.inputs import Inputs, LoadedInputs, described
from toprank.damage.labels.building_index import BuildingIndex
from toprank.damage.labels.files import LabelOptions
from toprank.damage.labels.merging import FileLabels, TrainingLabels, merge_labels
from toprank.damage.labels.run_state import RunState
from toprank.damage.labels.store import LabelStore
from toprank.damage.methods import Method
from toprank.damage.outputs.run_outputs import RUN_FILES
from toprank.damage.outputs.writer import DamageResult, Findings, OutputOptions
from toprank.damage.ranking.label_checks import check_labels
from toprank.damage.ranking.scorer import Scorer
from toprank.damage.ranking.verdict import threshold
from toprank.damage.workspace import Workspace
from toprank.progress import Progress


def run(
    inputs: Inputs,
    label_options: LabelOptions,
    method: Method,
    output_options: OutputOptions,
    workspace: Workspace,
    progress: Progress,
) -> DamageResult:
    # Find, load and check everything before the long work.
    workspace.check_outputs(RUN_FILES, [inputs.buildings, label_options.labels, *output_options.files])
    loaded = inputs.read(workspace, progress)
    given = label_options.read(loaded)
    writer = output_options.read(loaded, workspace)
    store = LabelStore(workspace.folder)
    method.check(_labels_so_far(loaded, store, given.labels), loaded.has_pre)

    with workspace.locked():
        features = extract(loaded, workspace, progress)
        index = BuildingIndex.of(features)
        labels = merge_labels(store, index, given.labels)
        scorer = Scorer(features)
        alarms = features.alarms + check_labels(labels.training.labels, labels.training.testable, scorer)
        ranking = method.rank(scorer, labels.training, progress)
        count = estimate(Audits(store, index), labels, ranked=~np.isnan(ranking.scores))
        findings = Findings(
            loaded,
            features,
            labels,
            ranking,
            count,
            threshold(ranking.scores, labels.values),
            inputs=described(inputs) | described(label_options),
            summary={"labels": given.summary},
            notes=[note for step in (loaded, given, features, labels, ranking, count) for note in step.notes],
            alarms=alarms + ranking.alarms,
        )
        progress("Writing the results", 0, 1)
        with workspace.publishing(RUN_FILES) as folder:
            result = writer.write(findings, folder)
            RunState(ranking.scores, labels.values, given.labels).save(folder, features)
            store.close_offers(labels.offers_answered)
            features.save()
        progress("Writing the results", 1, 1)
    return result


def _labels_so_far(loaded: LoadedInputs, store: LabelStore, file_labels: FileLabels) -> TrainingLabels:
    """The labels as they stand before the long work, for the method to check."""
    if not store.revision()[0]:
        return TrainingLabels(file_labels.values, testable=~file_labels.model_selected)
    index = BuildingIndex.before_extraction(loaded.footprints, loaded.catalogue.scene.grid)
    return merge_labels(store, index, file_labels).training
