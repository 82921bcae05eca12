"""js/patch.js by itself, against the kernel's own patches."""

import random

import pytest

from mel_jupyter.shipped import shipped
from mel_jupyter.view.blocks import Block, group, patch, slot, to_html
from mel_jupyter.view.markup import el

pytestmark = pytest.mark.browser
PLAY = """async patches => {
  let drawn;
  for (const patch of patches) {
    if (patch) drawn = applyPatch(drawn, patch);
    else await new Promise(setTimeout);
  }
  return drawn.element.outerHTML.replaceAll(' data-slot=""', "");
}"""


def tree(dice, key="card", depth=3):
    if not depth:
        return Block(key, el("p", dice.choice("ab")))
    keys = [key for key in "1234" if dice.random() < 0.8]
    kind = "div.page" if depth == 2 else "div"
    return group(key, slot(kind, title=dice.choice("aab")), (tree(dice, key, depth - 1) for key in keys))


def test_pages_that_change_before_they_are_drawn_come_out_right(browser):
    page, dice = browser.new_page(), random.Random(1)
    page.add_script_tag(content=(shipped("js") / "patch.js").read_text().replace("export ", ""))
    for _ in range(60):
        shown, patches = None, []
        for _ in range(4):
            old, shown = shown, tree(dice)
            patches += [patch(old, shown), *[None] * dice.choice([0, 0, 1])]
        assert page.evaluate(PLAY, [*patches, None]) == to_html(shown)
    page.close()
