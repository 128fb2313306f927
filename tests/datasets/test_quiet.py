import av.logging

from tests.datasets.recordings import changed, frame_counts, picture, stage


def test_recording_prints_nothing_after_lerobot_has_turned_ffmpegs_log_on(tmp_path, capfd):
    spec = changed(cameras={"top": {"width": 64, "height": 64}})
    av.logging.restore_default_callback()
    stage(
        tmp_path,
        0,
        spec,
        (frame_counts(tick, spec, top=picture(tick, spec.cameras["top"])) for tick in range(3)),
    )
    assert tuple(capfd.readouterr()) == ("", "")
