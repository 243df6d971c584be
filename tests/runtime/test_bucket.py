"""Builds to, and reads from, a MinIO server on loopback."""

import json
import os
import runpy
import shutil
import subprocess
import sys
import tarfile
import threading
import time
import traceback
from pathlib import Path

import cv2
import numpy as np
import pytest
import trimesh
from support import files, run

import posegen
from posegen.generation.building.parts import ArrayPart
from posegen.generation.building.workspace import workspace
from posegen.runtime.buckets import leases, reading, requests
from posegen.runtime.buckets.store import BucketStore
from posegen.runtime.store import as_path

Minio = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/bucket.py"))["Minio"]
SMALL = {"objects": "puck,block", "size": "96x72", "workers": 1, "shard_size": 10}
FLAGS = ["--objects", "puck,block", "--size", "96x72", "--shard-size", "10", "--workers", "1"]
ODD = "s3://data/my sets/größe 100%25+[a]#1"


@pytest.fixture(scope="module", autouse=True)
def server(tmp_path_factory):
    if not (shutil.which("minio") or os.environ.get("POSEGEN_TEST_S3")):
        pytest.skip("it needs conda-forge's minio-server")
    server = Minio(tmp_path_factory.mktemp("minio"))
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in server.environment.items():
            patch.setenv(name, value)
        yield server
    server.kill()


@pytest.fixture(autouse=True)
def no_folder_is_named_like_a_url(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    assert not list(tmp_path.rglob("s3:*"))


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return posegen.build(**SMALL, n=33, out=tmp_path_factory.mktemp("clean") / "data").path


@pytest.fixture(scope="module")
def url(server):
    """Built in two steps, the second of which replaces a short shard."""
    posegen.build(**SMALL, n=14, out=ODD + "/")
    assert str(posegen.build(**SMALL, n=33, out=ODD).path) == ODD
    return ODD


@pytest.fixture
def fetched(monkeypatch):
    """The ranges of shards that are asked for."""
    spans = []
    get = requests.get

    def counted(address, etag, span):
        if address.key.endswith(".tar"):
            spans.append(span)
        return get(address, etag, span)

    monkeypatch.setattr(requests, "get", counted)
    return spans


def objects(url):
    found = {}
    for path in as_path(url).iterdir():
        if path.is_file():
            found[path.name] = path.read_bytes()
        else:
            found |= {f"{path.name}/{name}": data for name, data in objects(path).items()}
    return found


def upload(folder, url):
    for name, data in files(folder).items():
        requests.put((as_path(url) / name).address, data)
    return url


def plain_client(service):
    import botocore.session

    return botocore.session.Session().create_client(service, "us-east-1", endpoint_url=os.environ["AWS_ENDPOINT_URL"])


def confine_key(monkeypatch, prefix, actions):
    """Take a temporary key that may list one prefix and do these things in it, and nothing else."""
    listing = {"Action": "s3:ListBucket", "Resource": "arn:aws:s3:::data"}
    listing["Condition"] = {"StringLike": {"s3:prefix": f"{prefix}/*"}}
    rules = [listing, {"Action": actions, "Resource": f"arn:aws:s3:::data/{prefix}/*"}]
    policy = json.dumps({"Version": "2012-10-17", "Statement": [rule | {"Effect": "Allow"} for rule in rules]})
    role = plain_client("sts").assume_role(RoleArn="arn:minio:iam:::role/any", RoleSessionName="test", Policy=policy)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", role["Credentials"]["AccessKeyId"])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", role["Credentials"]["SecretAccessKey"])
    monkeypatch.setenv("AWS_SESSION_TOKEN", role["Credentials"]["SessionToken"])


def members(frames):
    return [(frame.key, dict(frame.stored.members)) for frame in frames]


def test_a_bucket_gets_the_bytes_of_a_local_build(clean, url):
    assert objects(url) == files(clean)
    assert posegen.build(**SMALL, n=33, out=url).built == 0
    assert "other settings" in run("build", *FLAGS, "--n", 33, "--seed", 1, "--out", url).stderr
    assert "already holds data" in run("build", *FLAGS, "--out", "s3://data/my sets").stderr


def test_parts_fill_the_root_of_a_bucket(clean, server):
    (server.folder / "drive/root").mkdir()
    server.kill()
    server.start()
    with workspace(as_path("s3://root"), ArrayPart(2, 3)):
        posegen.build(**SMALL, n=33, out="s3://root", part="1/2")
    assert run("build", *FLAGS, "--n", 33, "--out", "s3://root", "--finish").exit_code == 1
    posegen.build(**SMALL, n=33, out="s3://root/", part="2/2")
    posegen.build(**SMALL, n=33, out="s3://root", finish=True)
    assert objects("s3://root") == files(clean)
    assert len(posegen.load("s3://root/")) == 33


def test_commands_read_a_bucket_as_they_do_a_folder(clean, url, tmp_path):
    assert members(posegen.load(url)) == members(posegen.load(clean))
    assert members(posegen.load(Path(url, "shard-000003.tar"))) == members(posegen.load(clean)[30:])
    assert run("verify", url, "--workers", 1).stdout == run("verify", clean, "--workers", 1).stdout
    assert run("view", url, "--out", "view.html", "--frames", 2).exit_code == 0
    for name, source in {"far": url, "near": clean}.items():
        posegen.export("bop", source, f"{name}/bop", workers=1)
        assert run("inject", "units", source, f"{name}/wrong", "--workers", 1).exit_code == 0
    assert files(tmp_path / "far") == files(tmp_path / "near")
    assert posegen.verify(upload(tmp_path / "near/bop", "s3://data/bop"), workers=1).frames == 33
    assert "is a URL" in run("export", "bop", url, "s3://data/export").stderr


def test_reads_are_ranged_and_few(fetched):
    url = posegen.build(**SMALL | {"shard_size": 100}, n=100, out="s3://data/long").path
    shard = url / "shard-000000.tar"
    reading._cache.reset()
    fetched.clear()
    frames = posegen.load(url)
    assert frames[57].rgb.shape == (72, 96, 3) and frames[57].depth.any()
    assert len(fetched) <= 8 and sum(stop - start for start, stop in fetched) < shard.stat().st_size / 5
    assert len(members(frames)) == 100 and len(fetched) <= 20


def test_damage_is_found_and_mended(clean, tmp_path):
    url = upload(clean, "s3://data/damaged")
    with tarfile.open(clean / "shard-000001.tar") as tar:
        member = tar.getmembers()[9]
    for number, offset in enumerate([member.offset_data + 5, member.offset + 3]):
        data = bytearray((clean / f"shard-00000{number}.tar").read_bytes())
        data[offset] ^= 1
        requests.put(as_path(f"{url}/shard-00000{number}.tar").address, bytes(data))
        assert run("verify", f"{url}/shard-00000{number}.tar", "--workers", 1).exit_code == 1
    assert posegen.build(**SMALL, n=33, out=url).built == 20
    assert objects(url) == files(clean)


def test_a_rejected_shard_is_not_published(monkeypatch):
    monkeypatch.setattr("posegen.generation.building.drafts.colour_fault", lambda evidence: True)
    assert run("build", *FLAGS, "--n", 2, "--out", "s3://data/failed").exit_code == 1
    names = {name for name in objects("s3://data/failed") if "shard-" in name}
    assert names == {"rejected/shard-000000.tar", "rejected/shard-000000.json"}


def test_shards_without_an_index_are_read(clean, tmp_path):
    posegen.write(posegen.load(clean), tmp_path / "plain")
    assert members(posegen.load(upload(tmp_path / "plain", "s3://data/plain"))) == members(posegen.load("plain"))


def test_forked_loader_workers_read_a_bucket(clean, url):
    torch = pytest.importorskip("torch")
    from posegen.torch import FrameDataset

    def epoch(source):
        loader = torch.utils.data.DataLoader(FrameDataset(source), None, num_workers=2, timeout=100)
        return [(item["key"], item["rgb"].numpy().tobytes()) for item in loader]

    assert epoch(url) == epoch(clean)


def test_a_killed_server_loses_nothing(clean, server, monkeypatch):
    publish = BucketStore.publish

    def publish_until_killed(store, draft, path):
        if path.name == "shard-000002.tar":
            server.kill()
        publish(store, draft, path)

    with monkeypatch.context() as patch:
        patch.setattr("posegen.generation.building.output._UPLOADS", 1)
        patch.setattr(BucketStore, "publish", publish_until_killed)
        result = run("build", *FLAGS, "--n", 33, "--out", "s3://data/outage")
    server.start()
    assert result.exit_code == 2 and "cannot reach http://127.0.0.1" in result.stderr
    assert posegen.build(**SMALL, n=33, out="s3://data/outage").built < 33
    assert objects("s3://data/outage") == files(clean)


def test_a_killed_build_goes_on_at_once(clean, caplog):
    killing = (
        "import os, posegen; from posegen.generation.building.output import DatasetFolder as D;"
        "wait = D.await_uploads; D.await_uploads = lambda self, but: (wait(self), os.kill(os.getpid(), 9));"
        f"posegen.build(**{SMALL}, n=33, out='s3://data/killed')"
    )
    assert subprocess.run([sys.executable, "-c", killing]).returncode == -9
    assert posegen.build(**SMALL, n=33, out="s3://data/killed").built == 23
    assert objects("s3://data/killed") == files(clean) and not caplog.records


def test_a_live_claim_excludes_and_a_silent_one_lapses(monkeypatch):
    monkeypatch.setattr(leases, "RENEWAL_SECONDS", 0.1)
    folder = as_path("s3://data/claimed")
    with workspace(folder, None):
        for part in ([], ["--part", "1/2"]):
            assert "another build is writing" in run("build", *FLAGS, "--out", folder, *part).stderr
    monkeypatch.setattr(leases, "RENEWAL_SECONDS", 100)
    monkeypatch.setattr(leases, "LAPSE_SECONDS", 0.2)
    with workspace(folder, None), workspace(folder, None), pytest.raises(posegen.StorageError, match="taken"):
        BucketStore().publish(Path("draft"), folder / "shard-000000.tar")


def test_a_lock_has_one_holder_at_a_time():
    events = []

    def hold():
        with leases.lease(as_path("s3://data/turns/.work/turn.lock"), shared=False, wait=True):
            events.append("in")
            time.sleep(0.1)
            events.append("out")

    threads = [threading.Thread(target=hold) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert events == ["in", "out"] * 4


@pytest.mark.parametrize(
    ("out", "variables", "message"),
    [
        ("s3://absent/x", {}, 'no bucket "absent"'),
        ("s3://Not_A_Name/x", {}, 'no bucket "Not_A_Name"'),
        ("s3://data/x", {"AWS_SECRET_ACCESS_KEY": "hunter2"}, "refused the credentials (SignatureDoesNotMatch)"),
        ("s3://data/x", {"AWS_ACCESS_KEY_ID": "hunter2"}, "refused the credentials (InvalidAccessKeyId)"),
        ("s3://data/x", {"AWS_SKIP_SIGNATURE": "true"}, "no credentials"),
        ("s3://data/x", {"AWS_ENDPOINT_URL": "http://me:hunter2@127.0.0.1:1"}, "no user name"),
        ("s3://data/x", {"AWS_PROFILE": "absent"}, "no AWS profile"),
        ("s3://me:hunter2/+@data/x", {}, "with no keys"),
        ("s3://data/x?secret=hunter2", {}, "with no keys"),
    ],
)
def test_errors_name_the_cause_and_no_key(out, variables, message, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    for arguments in (["build", *FLAGS, "--out"], ["verify"]):
        result = run(*arguments, out)
        assert result.exit_code == 2 and message in result.stderr and "hunter2" not in result.output
    with pytest.raises(posegen.PosegenError) as raised:
        posegen.load(out)
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))
    assert "hunter2" not in run("build", "--objects", out).output


def test_a_key_may_be_confined_to_a_prefix(clean, monkeypatch):
    upload(clean, "s3://data/team/theirs")
    confine_key(monkeypatch, "team/own", ["s3:GetObject", "s3:PutObject", "s3:DeleteObject"])
    posegen.build(**SMALL, n=10, out="s3://data/team/own")
    assert objects("s3://data/team/own")["shard-000000.tar"] == (clean / "shard-000000.tar").read_bytes()
    assert posegen.verify("s3://data/team/own", workers=1).frames == 10
    for arguments in (["verify"], ["build", *FLAGS, "--out"]):
        assert "does not grant this key s3:ListBucket" in run(*arguments, "s3://data/team/theirs").stderr


@pytest.mark.parametrize(("granted", "lacking"), [("GetObject", "PutObject"), ("PutObject", "GetObject")])
def test_the_right_that_a_key_lacks_is_named(granted, lacking, clean, monkeypatch):
    url = upload(clean, "s3://data/rights")
    confine_key(monkeypatch, "rights", [f"s3:{granted}"])
    result = run("build", *FLAGS, "--n", 40, "--out", url)
    assert result.exit_code == 2 and f"does not grant this key s3:{lacking}" in result.stderr


def test_a_listing_that_fails_says_why(server, monkeypatch):
    plain_client("s3").put_object(Bucket="data", Key="tabbed/a\tb.txt", Body=b"")
    assert "control character" in run("verify", "s3://data/tabbed").stderr
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.environment["AWS_ENDPOINT_URL"] + "/data")
    assert "End AWS_ENDPOINT_URL after the host" in run("verify", "s3://data/x").stderr


@pytest.mark.parametrize("typed", ["S3://data/typed", "s3a://data/typed/", " s3://data/typed", "s3://data/typed\r"])
def test_urls_are_taken_as_people_type_them(typed):
    assert str(posegen.build(**SMALL, n=1, out=typed).path) == "s3://data/typed"
    assert len(posegen.load(typed)) == 1 and not list(Path().iterdir())


@pytest.mark.parametrize(
    ("pattern", "shards"),
    [
        ("*.tar", [0, 1, 2, 3]),
        ("shard-{000001..000002}.tar", [1, 2]),
        ("shard-*{3,0}.tar", [3, 0]),
        ("*[12].t?r", [1, 2]),
    ],
)
def test_patterns_are_expanded(pattern, shards, clean, url):
    for folder in (url, clean):
        parts = posegen.load(f"{folder}/{pattern}").dataset.parts
        assert [str(part.path) for part in parts] == [f"{folder}/shard-00000{number}.tar" for number in shards]


def test_a_pattern_skips_hidden_files_and_no_missing_shard(clean, url):
    copy = upload(clean, "s3://data/mac/a")
    requests.put(as_path(f"{copy}/._shard-000000.tar").address, b"resource fork")
    assert len(posegen.load("s3://data/mac/*/*.tar")) == 33
    assert "shard-000004.tar does not exist" in run("verify", url + "/shard-{000000..999999999}.tar").stderr
    for command in (["repair"], ["inject", "units"]):
        assert "matches several paths" in run(*command, url + "/*.tar", "copy").stderr
    assert "matches nothing" in run("verify", url + "/*.zip").stderr
    assert "** is not expanded" in run("verify", "s3://data/mac/**/*.tar").stderr


def test_other_inputs_are_refused_as_urls(clean):
    flags = ["--objects", "--scene", "--camera", "--textures", "--hdri", "--distractors", "--container"]
    for arguments in [*(["build", flag] for flag in flags), ["build"], ["score", clean]]:
        result = run(*arguments, "s3://data/input")
        assert result.exit_code == 2 and "Give a local path" in result.stderr, arguments


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "obstore", None)
    assert "pip install '.[cloud]'" in run("verify", "s3://data/x").stderr


@pytest.mark.parametrize("profile", ["plain", "process", "two words"])
def test_a_profile_gives_the_endpoint_and_the_key(url, profile, tmp_path, monkeypatch):
    names = ("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
    endpoint, key, secret = (os.environ[name] for name in names)
    Path("key.json").write_text(json.dumps({"Version": 1, "AccessKeyId": key, "SecretAccessKey": secret}))
    Path("keys").write_text(f"[plain]\r\naws_access_key_id = {key}\r\naws_secret_access_key = {secret}\r\n")
    Path("config").write_text(
        f"[profile plain]\nendpoint_url = {endpoint}\n"
        f"[profile 'two words']\nendpoint_url = {endpoint}\ncredential_process = cat key.json\n"
        f"[profile process]\ncredential_process = cat key.json\nservices = own\n"
        f"[services own]\ns3 =\n  endpoint_url = {endpoint}\n"
    )
    for name in names:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    monkeypatch.setenv("AWS_PROFILE", profile)
    assert requests.find_access().endpoint == endpoint  # before any request is sent
    assert len(posegen.load(url)) == 33


def test_ray_nodes_need_no_shared_disk(tmp_path):
    pytest.importorskip("ray")
    apart = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if not (shutil.which("ip") and shutil.which("unshare")) or subprocess.run([*apart, "true"]).returncode:
        pytest.skip("it needs iproute2, and the right to make namespaces")
    inputs = tmp_path / "inputs"
    (inputs / "photos").mkdir(parents=True)
    (inputs / "props").mkdir()
    cv2.imwrite(inputs / "photos/a.png", np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8))
    trimesh.creation.box([0.05, 0.03, 0.02]).export(inputs / "part.stl")
    trimesh.creation.box([0.01, 0.01, 0.1]).export(inputs / "props/post.stl")
    (inputs / "height.txt").write_text("0.01")
    (inputs / "place.py").write_text(
        "import pathlib, numpy\n"
        "def place(stage):\n"
        "    pose = numpy.eye(4)\n"
        "    pose[2, 3] = float(pathlib.Path(__file__).with_name('height.txt').read_text())\n"
        "    stage.add_mesh('props/post.stl')\n"
        "    return [pose] * len(stage.bodies)\n"
    )
    (inputs / "own.toml").write_text(
        'objects = "part.stl"\nunits = "m"\nscene = "place.py:place"\ntextures = "photos"\n'
        'n = 6\nshard_size = 3\nsize = "96x72"\nworkers = 1\n'
    )
    quiet = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    command = [*apart, sys.executable, Path(__file__).with_name("bucket_nodes.py"), "own.toml"]
    result = subprocess.run(command, env=os.environ | quiet, capture_output=True, text=True, timeout=400)
    assert result.returncode == 0 and "verified: 6 frames" in result.stdout, result.stdout + result.stderr
    shards = sorted(posegen.build(inputs / "own.toml", out="local").path.glob("*.tar"))
    assert [Path(f"own-{shard.name}").read_bytes() for shard in shards] == [shard.read_bytes() for shard in shards]
