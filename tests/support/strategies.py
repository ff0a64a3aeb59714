"""Arbitrary JSON that is often nearly A2A, so that it gets past the first check of a parser."""

from hypothesis import strategies as st

_KEYS = """result error task message statusUpdate artifactUpdate status state artifact artifacts
    parts text data raw url file bytes kind role history metadata id taskId contextId append name
    mediaType messageId source_documents event source_agent call agents configuration content"""
_WORDS = ["", "completed", "input-required", "ROLE_USER", "user", "task", "status-update", "\x00"]

leaves = st.one_of(
    st.none(), st.booleans(), st.integers(), st.sampled_from(_WORDS), st.text(max_size=4)
)
values = st.recursive(
    leaves,
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(_KEYS.split()), inner, max_size=3)
    ),
    max_leaves=6,
)


def nearly(**fields):
    """An object with these fields, any of which may be missing or hold something else."""
    return st.fixed_dictionaries(
        {}, optional={key: st.one_of(right, right, values) for key, right in fields.items()}
    )


parts = st.lists(
    nearly(text=st.text(max_size=4), data=values, metadata=values, file=values), max_size=2
)
messages = nearly(messageId=st.just("m"), role=st.just("ROLE_USER"), parts=parts, metadata=values)
_status = nearly(state=st.sampled_from(_WORDS), message=nearly(parts=parts, metadata=values))
_artifact = nearly(artifactId=st.just("a"), name=leaves, parts=parts, metadata=values)
frames = st.one_of(
    nearly(statusUpdate=nearly(status=_status, metadata=values)),
    nearly(artifactUpdate=nearly(artifact=_artifact, append=st.booleans())),
    nearly(task=nearly(status=_status, artifacts=st.lists(_artifact, max_size=2), history=values)),
    nearly(message=messages, error=values),
    values,
)
