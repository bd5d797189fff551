"""An opening says what moved."""

import re

from tests.monitoring.histories import episodes
from tests.projects import customers, day


def test_an_alert_names_the_segment_and_the_feature_in_a_replay_as_night_by_night(watched):
    nights = [customers(1500, n) for n in range(8)]
    for rows in nights[6:]:
        rows.loc[rows.region == "north", ["age", "spend"]] = 79, 10
    watched.set(segments=["region"]).write_days(nights).adopt(data=customers(3000, 50))
    watched.backfill(8)
    replayed = episodes(watched)

    watched.set(output="nightly")
    for n in range(8):
        watched.run(day(n))
    watched.monitor(day(8))

    assert episodes(watched) == replayed
    assert re.search(
        r"\. The gap stands out where region is north \(\S+ predicted, \S+ happened\)\. "
        r"The score was moved most by (age|spend) \(\+0\.\d\d in log-odds\) and (age|spend) ",
        replayed[0][-1],
    )
