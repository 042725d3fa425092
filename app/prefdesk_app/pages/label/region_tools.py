"""Turning selections into marks and links, and the line of hints that says how."""

from collections.abc import Callable
from functools import partial
from typing import Literal

from PySide6.QtCore import Signal

from prefdesk.domain.judgement import Judgement
from prefdesk.domain.project_settings import ProjectSettings
from prefdesk.domain.region import Region
from prefdesk.labeling.annotation import Annotation, RegionRef, region_refs_of
from prefdesk.labeling.lettering import letter_key, noted_here
from prefdesk_app.keyboard.actions import Actions, Handlers
from prefdesk_app.pages.label.dialogs import TagDialog
from prefdesk_app.pages.label.hint_line import HintLine, spoken_region
from prefdesk_app.pages.label.selection_keys import SelectionKeys, pictures_of
from prefdesk_app.stage.stage import Stage
from prefdesk_app.widgets.basics import key_name

_ONLY_SKIP = "An image, clip or recording of this item cannot be shown, so you can only skip it."


class RegionTools(HintLine):
    """Handles the Region menu's actions, and shows the keys that apply to the selection."""

    changed = Signal()
    status_message = Signal(str)

    def __init__(
        self, stage: Stage, actions: Actions, change: Callable[[Annotation, str], object]
    ) -> None:
        super().__init__(actions)
        self._stage = stage
        self._actions = actions
        self._change = change
        self._annotation = Annotation()
        self._project_settings = ProjectSettings()
        self.active: RegionRef | None = None
        self._better: RegionRef | None = None  # the first end of a link that waits for its second
        self._keys = SelectionKeys(stage, actions, self.status_message.emit)
        stage.chosen.connect(self.choose)
        stage.moved.connect(self._move)
        stage.changed.connect(self._show_hints)

    def show_annotation(
        self, annotation: Annotation, project_settings: ProjectSettings, *, is_new_item: bool
    ) -> None:
        self._annotation = annotation
        self._project_settings = project_settings
        self._stage.context.editable = project_settings.regions and not self._stage.problem
        self.setVisible(project_settings.regions or bool(self._stage.problem))
        if is_new_item:
            self._better = None
            self._keys.is_on = False
        if is_new_item or self.active not in annotation.region_refs:
            self.active = None
        self._paint()

    def handlers(self) -> Handlers:
        found: Handlers = {}
        if self._annotation.region_refs:
            found |= {
                "next_region": partial(self._cycle, 1),
                "previous_region": partial(self._cycle, -1),
            }
        if not self._stage.context.editable or not self._stage.sides:
            return found
        found |= {
            "good": partial(self._mark, "good"),
            "bad": partial(self._mark, "bad"),
            "no_faults": lambda: self.toggle_reviewed(self._stage.side.id),
        }
        is_one_region = len(self._stage.side.view.selected_steps) < 2
        if is_one_region:
            found["link"] = self._link
        if self.active:
            found |= {"tag": self._ask_tag, "delete": self._delete}
        if self.active and is_one_region:
            found["move"] = self._move_here
        viewer = self._stage.side.viewer
        found |= self._keys.handlers()
        if viewer.has_picture:
            found["brush"] = self._take_tool
            found["brush_larger"] = partial(self._resize_brush, 1.3)
            found["brush_smaller"] = partial(self._resize_brush, 1 / 1.3)
        if viewer.has_time:
            found["range_in"] = partial(viewer.select_from_here, ends=False)
            found["range_out"] = partial(viewer.select_from_here, ends=True)
        return found

    def escape(self) -> bool:
        """Drops the selection, or else a link that was begun and the active region.

        Either way the arrows go back to their usual work. With neither, it closes a picture.
        """
        side = self._stage.side
        was_selecting = self._keys.is_on
        self._keys.is_on = False
        if self._stage.selection():
            self._stage.clear_selection()
        elif self._better or self.active or was_selecting:
            self._better = self.active = None
        elif side.is_text and not side.shows_text:
            side.show_text()
        else:
            return False
        self._paint()
        return True

    def unmarked(self) -> list[str]:
        """Names each thing that was drawn and is not in the annotation."""
        names = []
        for side in self._stage.sides:
            region = side.drawing()
            if (
                self._better
                and self._better[0] == side.id
                and self._better not in self._annotation.region_refs
            ):
                region = region or self._better[1]
            if region:
                names.append(f"{_shape_noun(region)} on {side.letter}")
        return names

    def discard_unmarked(self) -> None:
        self._better = None
        for side in self._stage.sides:
            side.clear_selection()
        self._paint()

    def toggle_reviewed(self, side: str) -> None:
        looked = not self._annotation.is_reviewed(side)
        words = "What is unmarked counts as fine" if looked else "What is unmarked is unknown"
        self._change(self._annotation.reviewed(side, looked), words)

    def _target(self) -> RegionRef | None:
        region_ref = self._stage.selection() or self.active
        if region_ref is None:
            self._change(self._annotation, "Select something first")
        self._stage.clear_selection()
        return region_ref

    def _mark(self, verdict: Literal["good", "bad"]) -> None:
        steps = self._stage.side.view.selected_steps
        if region_ref := self._target():
            self.active = region_ref
            annotation = self._annotation
            for region in [Region(step=n) for n in steps] if len(steps) > 1 else [region_ref[1]]:
                annotation = annotation.marked((region_ref[0], region), verdict)
            self._change(annotation, f"Marked as {verdict}")
            if region_ref[1].time and (
                region_ref[1].box or region_ref[1].mask
            ):  # the clip may have played on
                self._stage.side.viewer.reveal(region_ref[1])

    def _link(self) -> None:
        region_ref = self._target()
        if region_ref is None:
            return
        if self._better is None or self._better == region_ref:
            self._better = region_ref
            self.active = None
            self._paint()
        else:
            better = self._better
            self._better = None
            self.active = region_ref
            self._change(self._annotation.linked(better, region_ref), "Linked")

    def _ask_tag(self) -> None:
        assert self.active is not None
        region_ref = self.active
        mark = self._annotation.mark_at(self.active)
        judgement = mark or next(
            j for j in self._annotation.details if region_ref in region_refs_of(j)
        )

        def keep(tag: str, note: str) -> None:
            annotation = self._annotation.tagged(region_ref, tag, note)
            if note != (judgement.note or ""):
                annotation = noted_here(
                    annotation, region_ref, [side.id for side in self._stage.sides]
                )
            self._change(annotation, "Region saved")

        tag = (mark.tag or "") if mark else None
        form = self._project_settings
        TagDialog(self, form.tags, tag, judgement.note or "", keep, form.definitions).open()

    def _delete(self) -> None:
        if self.active:
            self._change(self._annotation.without(self.active), "Region deleted")

    def _move_here(self) -> None:
        side = self._stage.side
        active = self.active
        is_here = active is not None and active[0] == side.id
        region = side.viewer.moved_to_selection(active[1]) if active and is_here else None
        if active and region:
            self._stage.clear_selection()
            self._move(active, region)
        else:
            self._change(self._annotation, "Select its new place first, on the same side")

    def _move(self, region_ref: RegionRef, region: Region) -> None:
        self.active = region_ref[0], region
        self._change(self._annotation.moved(region_ref, region), "Region changed")

    def choose(self, region_ref: RegionRef | None) -> None:
        self.active = region_ref if region_ref in self._annotation.region_refs else None
        if not self._stage.side.viewer.keeps_selection:  # its own click drops its drawing
            self._stage.clear_selection()
        if self.active:
            self._stage.reveal(self.active)
        self._paint()

    def _cycle(self, by: int) -> None:
        region_refs = self._annotation.region_refs
        here = self.active or self._better
        index = region_refs.index(here) + by if here in region_refs else min(by, 0)
        self.choose(region_refs[index % len(region_refs)])

    def _take_tool(self) -> None:
        self._stage.context.brushing = self._actions["brush"].isChecked()
        self._stage.context.changed.emit()
        self._show_hints()

    def _resize_brush(self, factor: float) -> None:
        context = self._stage.context
        context.brush = min(max(round(context.brush * factor), 2), 120)
        context.changed.emit()

    def _paint(self) -> None:
        annotation = self._annotation
        if self._better and self._better not in annotation.region_refs:
            annotation = annotation.marked(self._better, "good").tagged(
                self._better, "Better than…", ""
            )
        self._stage.show_regions(annotation, self.active or self._better)
        self._show_hints()
        self.changed.emit()

    def _note_words(self, mark: Judgement) -> str:
        """A mark shows again in its reply's other pairs, where the letters are not the same."""
        if not mark.note:
            return ""
        here = {side.id: side.letter for side in self._stage.sides}
        key = letter_key(mark, here.get, "the note's")
        return f": {' '.join(mark.note.split())}" + (f" ({key})" if key else "")

    def _show_hints(self) -> None:
        if not self._stage.sides:
            return
        selection = self._stage.selection()
        side = self._stage.side
        brushing = side.viewer.has_picture and self._stage.context.brushing
        shown: list[str]
        if self._stage.problem:
            hint = _ONLY_SKIP
            shown = []
        elif self._better:
            hint = "Now select the worse region. Esc cancels."
            shown = ["link"]
        elif len(side.view.selected_steps) > 1:
            hint = f"These {len(side.view.selected_steps)} steps are each…"
            shown = ["good", "bad"]
        elif selection:
            hint = self._keys.hint() if self._keys.is_on else _selection_hint(selection[1])
            shown = ["good", "bad", "link"]
            if self.active and self.active[0] == selection[0]:
                shown.append("move")
            if selection[1].span:
                shown.append("widen")
            if selection[1].time:  # one end may be unset
                shown += ["range_in", "range_out"]
        elif self.active:
            hint = f"Region {self._annotation.region_refs.index(self.active) + 1}"
            mark = self._annotation.mark_at(self.active)
            hint += self._note_words(mark) if mark else ""
            shown = ["good", "bad", "link", "tag", "delete"] + (["brush"] if brushing else [])
            if brushing and self.active[1].mask:
                hint += f" · Shift adds, {key_name('Ctrl')} erases"
            elif self._keys.is_on:
                hint += f" · {self._keys.hint()}"
        else:
            hint = self._keys.hint() if self._keys.is_on else side.viewer.hint
            shown = ["flip"] if len(self._stage.sides) > 1 else []
            if side.shows_text:
                shown.append("widen")
            if side.viewer.has_picture or pictures_of(side):
                shown.append("draw_box")
            if side.shows_text and len(side.view.steps) > 1:
                shown.append("next_step")
            if side.viewer.has_time:
                shown += ["range_in", "range_out"]
            if side.viewer.has_picture:
                shown.append("brush")
            if side.screens and side.viewer.has_picture:  # the line has no room for all
                shown = [
                    name for name in shown if name != "widen" and (brushing or name != "brush")
                ]
                shown += ["next_frame", "screens"]
            if brushing:
                hint = f"Brush a mask. Shift adds to the active one; {key_name('Ctrl')} erases."
        self.buttons["link"].words.setText("This is worse" if self._better else "Better than…")
        self.buttons["widen"].words.setText("More" if selection else "Select")
        self.buttons["brush"].setChecked(self._stage.context.brushing)
        self.show_hint(hint, shown)
        self.announce_change(self._spoken(selection))

    def _spoken(self, selection: RegionRef | None) -> str:
        side = self._stage.side
        if len(steps := side.view.selected_steps) > 1:
            return f"Selected in {side.letter}: steps {steps[0] + 1} to {steps[-1] + 1}"
        if selection and side.trajectory:
            words = spoken_region(selection[1], side.trajectory.steps)
            return f"Selected in {side.letter}: {words}"
        return next((chip.spoken for chip in side.chips.chips if chip.overlay.active), "")


def _shape_noun(region: Region) -> str:
    if region.box or region.mask:
        return "box" if region.box else "mask"
    return "time range" if region.time else "selection"


def _selection_hint(region: Region) -> str:
    if region.time and (region.box or region.mask):
        return f"The {_shape_noun(region)} at {region.time[0]:.2f}–{region.time[1]:.2f} s is…"
    return "The selection is…"
