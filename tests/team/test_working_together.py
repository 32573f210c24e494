"""Private projects, comments and share links."""

from datetime import timedelta

import pytest
from sqlalchemy.orm import aliased
from sqlmodel import col, func, select

from tests.support.board import detail_of
from tests.support.files import curve, real
from tests.support.team import set_access
from trainboard.domain.access import STRANGER
from trainboard.store.tables import Metric, Project, Run, ShareLink


@pytest.fixture
def owner(team):
    owner = team.member("owner", "editor")
    owner.post("/projects", data={"name": "secret", "private": True})
    return owner


def test_members_and_admins_see_a_private_project_and_others_do_not(team, owner):
    admin, colleague = team.member("admin"), team.member("colleague", "editor")
    owner.upload(real("healthy"), project="secret")
    assert (owner.total(), admin.total(), colleague.total()) == (1, 1, 0)
    set_access(owner, "secret", True, "colleague")
    assert (owner.total(), colleague.total()) == (1, 1)
    set_access(admin, "secret", True, "colleague")
    assert (owner.total(), colleague.total()) == (0, 1)
    set_access(admin, "secret", False)
    assert owner.total() == 1


def test_an_outsiders_upload_never_matches_a_private_run(team, owner):
    hidden = owner.stored(real("healthy"), project="secret")
    outsider = team.member("outsider", "editor")
    assert hidden["id"] not in outsider.refusal(403, real("healthy"), project="secret")
    assert outsider.upload(real("resumed_fork"))["forked_from"] is None
    assert outsider.upload(real("healthy"))["outcome"] == "created"
    assert outsider.post("/projects", data={"name": "secret"}).status_code == 409
    assert owner.run(hidden) == hidden


def test_only_the_creator_or_an_admin_decides_who_sees_a_project(team, owner):
    colleague = team.member("colleague", "editor")
    url = set_access(owner, "secret", True, "colleague").request.url
    assert colleague.post(url, data={"private": False}).status_code == 403
    assert "stays open" in detail_of(owner.post("/projects", data={"name": "default", "private": True}), 422)


def test_the_rule_holds_for_any_query_that_names_a_run(server, board):
    board.upload(real("healthy"))
    with server.database.reading(STRANGER) as session:
        for query in (
            select(Run.name),
            select(aliased(Run)),
            select(Project),
            select(Metric.name).join(Run),
            select(Metric.name).where(col(Metric.run_id).in_(select(Run.id))),
        ):
            assert session.exec(query).all() == []
        assert session.exec(select(func.count()).select_from(Run)).one() == 0


def test_the_first_uploader_is_kept(team, owner):
    run = owner.upload(real("healthy/checkpoint-100"))
    assert team.member("editor").stored(real("healthy"))["uploaded_by"] == "owner"
    assert "by owner" in owner.page("/?table=1")
    assert "by owner" in owner.page(run["url"])


def test_comments_point_at_steps_and_only_their_author_or_an_admin_deletes_them(team, owner):
    admin, colleague = team.member("admin"), team.member("colleague", "editor")
    run, other = owner.upload(real("healthy")), owner.upload(curve([1]))
    url = f"/api/runs/{run['id']}/comments"
    first = owner.post(url, json={"text": "<b>Spike</b>", "step": 120}).json()
    second = colleague.post(url, json={"text": "Agreed"}).json()
    assert [(one["author"], one["step"]) for one in admin.read(url)["comments"]] == [
        ("owner", 120),
        ("colleague", None),
    ]
    assert "&lt;b&gt;Spike&lt;/b&gt;" in colleague.page(run["url"])
    assert [mark["x0"] for mark in owner.read(f"/runs/{run['id']}/figure", metric="loss")["layout"]["shapes"]] == [120]

    assert colleague.delete(f"{url}/{first['id']}").status_code == 403
    assert owner.delete(f"/api/runs/{other['id']}/comments/{first['id']}").status_code == 404
    assert owner.delete(f"{url}/{first['id']}").status_code == admin.delete(f"{url}/{second['id']}").status_code == 204
    assert owner.read(url) == {"comments": []}


@pytest.mark.parametrize(
    "body", ['{"text": " "}', '{"text": "\\u0000"}', '{"text": "\\ud800"}', '{"text": "a", "step": -1}', "[", ""]
)
def test_a_bad_comment_is_refused(board, body):
    url = f"/api/runs/{board.upload(curve([1]))['id']}/comments"
    assert detail_of(board.post(url, content=body, headers={"Content-Type": "application/json"}), 422)


def test_a_share_link_shows_neither_comments_nor_people_nor_the_parent(team, owner):
    parent = owner.upload(real("healthy"), name="the parent")
    run = owner.upload(real("resumed_fork"), name="the fork")
    owner.post(f"/api/runs/{run['id']}/comments", json={"text": "between us", "step": 5})
    page = team.stranger().page(owner.share(run)["url"])
    assert 'data-metric="loss"' in page
    assert [word for word in ("the parent", parent["id"], "between us", "comment", "owner") if word in page] == []


def test_a_share_link_expires_and_can_be_revoked(team, owner, server):
    run, guest = owner.upload(curve([1])), team.stranger()
    short, revoked, kept = (owner.share(run, days=days) for days in (1, 7, 7))
    team.member("editor").delete(f"/api/shares/{revoked['id']}")
    server.age(ShareLink.expires_at, timedelta(days=1))
    assert [guest.get(link["url"]).status_code for link in (short, revoked, kept)] == [404, 404, 200]
    assert [link["id"] for link in owner.read("/api/shares", run=run["id"])["shares"]] == [kept["id"]]


@pytest.mark.parametrize("loss", ["removed", "moved", "demoted"])
def test_a_share_link_ends_for_good_when_its_maker_loses_the_right_to_it(team, owner, loss):
    admin, colleague = team.member("admin"), team.member("colleague", "editor")
    admin.post("/projects", data={"name": "closed", "private": True})
    set_access(owner, "secret", True, "colleague")
    run = owner.upload(curve([1]), project="secret")
    link, unaffected = colleague.share(run)["url"], admin.share(run)["url"]
    assert team.stranger().get(link).status_code == 200
    assert "By colleague" in admin.page("/team")
    for undo in (False, True):
        if loss == "removed":
            set_access(owner, "secret", True, *["colleague"] * undo)
        elif loss == "moved":
            admin.change(run, project="secret" if undo else "closed")
        else:
            admin.post(
                "/team/accounts", data={"name": "colleague", "change": "role", "role": "editor" if undo else "viewer"}
            )
        assert [team.stranger().get(url).status_code for url in (link, unaffected)] == [404, 200]


def test_a_run_in_the_trash_is_not_shared(team, owner):
    run = owner.upload(curve([1]))
    link = owner.share(run)["url"]
    owner.change(run, trashed=True)
    assert team.stranger().get(link).status_code == 404
    assert "in the trash" in owner.share(run)["detail"]


def test_a_capital_letter_does_not_publish_a_private_run(team, owner):
    assert owner.stored(curve([1]), project="Secret")["project"] == "secret"
    assert team.member("viewer").total() == 0


def test_a_run_that_was_moved_out_of_sight_matches_no_outsiders_upload(team, owner):
    run = owner.upload(real("healthy"))
    owner.change(run, project="secret")
    assert owner.upload(real("healthy"))["id"] == run["id"]
    assert team.member("editor").upload(real("resumed_fork"))["forked_from"] is None


def test_an_admins_link_opens_no_more_than_any_other(team):
    admin = team.member("admin")
    admin.upload(real("healthy"), name="the parent")
    assert "the parent" not in team.stranger().page(admin.share(admin.upload(real("resumed_fork")))["url"])


def test_sharing_needs_an_account(board):
    assert "team page" in board.share(board.upload(curve([1])))["detail"]
