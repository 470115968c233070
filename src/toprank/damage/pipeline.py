"""A whole run, from the user's inputs to the files in RUN."""

import numpy as np

from toprank.damage.audit.audits import Audits
from toprank.damage.audit.count import estimate
from toprank.damage.execution.executors import release_memory
from toprank.damage.features import extract
from toprank.damage.inputs import Inputs, LoadedInputs, described
from toprank.damage.labelling.saved_arguments import save_arguments
from toprank.damage.labels.building_index import BuildingIndex
from toprank.damage.labels.files import LabelOptions, left_out_notes
from toprank.damage.labels.merging import FileLabels, TrainingLabels, merge_labels
from toprank.damage.labels.run_state import RunState, last_options
from toprank.damage.labels.store import LabelStore
from toprank.damage.methods import RANKING, RANKING_STEPS, Method
from toprank.damage.outputs.run_outputs import RUN_FILES
from toprank.damage.outputs.writer import DamageResult, Findings, OutputOptions
from toprank.damage.ranking.label_checks import check_labels
from toprank.damage.ranking.scorer import Scorer
from toprank.damage.ranking.verdict import thresholds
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
        features = extract(loaded, workspace, progress, method.stages)
        index = BuildingIndex.of(features)
        labels = merge_labels(store, index, given.labels)
        progress(RANKING, 0, RANKING_STEPS)
        scorer = Scorer(features)
        checked = check_labels(labels, scorer, RunState.last(workspace.folder, features), label_options.trust_labels)
        ranking = method.rank(scorer, checked.training, progress)
        del scorer  # It holds 0.6 kB a building, which the outputs need.
        release_memory()
        count = estimate(Audits(store, index), labels, ranked=~np.isnan(ranking.scores))
        cuts = thresholds(ranking.held_out, labels.values)
        state = RunState.following(workspace.folder, features, ranking.scores, labels, checked.picked)

        named = described(inputs) | described(label_options)
        notes = [note for step in (loaded, given, features, labels, checked, ranking, count) for note in step.notes]
        findings = Findings(
            loaded,
            features,
            labels,
            ranking,
            count,
            cuts,
            inputs=named,
            given_labels=given.summary,
            notes=left_out_notes(last_options(workspace.folder), named) + notes + state.notes(labels),
            alarms=features.alarms + checked.alarms + ranking.alarms,
        )
        with workspace.publishing(RUN_FILES) as folder:
            result = writer.write(findings, folder, progress)
            state.save(folder, features)
            save_arguments(folder, inputs, label_options, method, output_options)
            store.close_suggestions(labels.answered_suggestions)
            features.save()
    return result


def _labels_so_far(loaded: LoadedInputs, store: LabelStore, from_files: FileLabels) -> TrainingLabels:
    """The labels as they stand before the long work, for the method to check."""
    if not store.revision().answers:
        return TrainingLabels(from_files.values, ~from_files.model_selected)
    index = BuildingIndex.before_extraction(loaded.footprints, loaded.catalogue.scene.grid)
    return merge_labels(store, index, from_files).training
