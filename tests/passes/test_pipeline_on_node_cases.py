import pytest

from tests.node_cases import VARIANTS, faults_over
from tests.support import assert_same, run

pytestmark = pytest.mark.full


def check_same_as_plain(model, feeds):
    simplified, plain = run(model, feeds, optimize="basic"), run(model, feeds, optimize="none")
    assert [x is None for x in simplified] == [x is None for x in plain]
    assert_same([x for x in simplified if x is not None], [x for x in plain if x is not None])


@pytest.mark.parametrize("variant", VARIANTS)
def test_simplified_equals_plain(variant):
    assert faults_over(variant, check_same_as_plain) == {}
