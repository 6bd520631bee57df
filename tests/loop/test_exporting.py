import pytest

from loopdesign import InputError
from tests.loop.kit import PARAMETERS, spec

FILES = {
    "~old.csv": "loading,ligand,y\n1,dppf,2\n",
    "ligands.csv": "ligand,angle\nPPh3,145\nXPhos,256\ndppf,99\n",
    "answers.csv": "loading,ligand,y\n2,dppf,3\n",
}


@pytest.mark.parametrize("name", FILES)
def test_an_export_overwrites_no_table_that_the_spec_names(start, name):
    more = '[[history]]\nfile = "~old.csv"\n[lab]\nplugin = "table"\nfile = "answers.csv"'
    campaign = start(spec(more, parameters=PARAMETERS + 'descriptors = "ligands.csv"'), FILES)
    with pytest.raises(InputError, match="own input files"):
        campaign.export(campaign.folder / name)
    assert (campaign.folder / name).read_text() == FILES[name]
