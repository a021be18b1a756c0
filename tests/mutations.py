"""Damaged copies of a file, and what every parser owes for one: usable objects, or one line."""

from hypothesis import strategies as st

from mihc_cli.errors import MihcError
from mihc_cli.objects.labels import Labels

JSON_VALUES = st.sampled_from([None, True, -1, 0.5, 1e300, float("nan"), 10**30, "", ":", "a\nb", [], {}, [[]], [1, 2]])


@st.composite
def mutated(draw, content, pieces=st.binary(max_size=6)):  # noqa: B008
    """Up to three runs of bytes replaced."""
    random = draw(st.randoms(use_true_random=True))  # drawn integers would crowd at the start of the file
    for _ in range(random.randint(1, 3)):
        position, piece = random.randrange(len(content)), draw(pieces)
        content = content[:position] + piece + content[position + random.choice([0, 1, 4, len(piece), len(piece)]) :]
    return content


@st.composite
def mutated_json(draw, document):
    """One value, at any depth, replaced or removed."""
    random = draw(st.randoms(use_true_random=True))

    def changed(node):
        if not isinstance(node, dict | list) or not node or (node is not document and random.random() < 0.2):
            return draw(JSON_VALUES)
        copy, key = node.copy(), random.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if random.random() < 0.08:
            del copy[key]
        else:
            copy[key] = changed(node[key])
        return copy

    return changed(document)


def assert_usable_or_one_line(read, name):
    try:
        objects = read()
    except MihcError as error:
        assert name in str(error) and len(str(error).splitlines()) == 1
    else:
        assert all(each.geometry.is_valid for each in objects)
        assert all(len(points) and label.strip() for label, points in Labels.of(objects).dots.items())
