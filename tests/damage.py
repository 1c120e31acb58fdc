from hypothesis import strategies as st

_AWKWARD = [b'"', b",", b";", b"\n", b"\0", b"\xff\xff\xff\x7f", b"\xfe\xff", b"9" * 12, b"-", b"{"]


@st.composite
def damaged(draw, content):
    """The bytes after a few cuts, insertions and overwrites."""
    for _ in range(draw(st.integers(1, 3))):
        place = draw(st.integers(0, len(content)))
        new = draw(st.sampled_from([b"", *_AWKWARD]) | st.binary(max_size=3))
        lost = draw(st.sampled_from([0, len(new), len(new), 5, len(content)]))
        content = content[:place] + new + content[place + lost :]
    return content
