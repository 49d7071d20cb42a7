"""History that runs share is stored once, reads back whole, and goes with the last run that holds it."""

from otel_traj.store import histories

HOLD = "INSERT INTO otel_traj.staged (organization_id, trace_id, format, body, histories) VALUES ('a', %s, 1, '', %s)"


def history(*texts, organization_id="a"):
    node = None
    for text in texts:
        node = histories.extend(organization_id, node, text.encode())
    return node


def hold(connection, holder, held):
    histories.save(connection, [held])
    connection.execute(HOLD, (holder, [held.key]))


def release(database, holder):
    with database.autocommit() as connection:
        connection.execute("DELETE FROM otel_traj.staged WHERE trace_id = %s", (holder,))
    histories.delete_unused(database)


def stored_messages(database):
    with database.autocommit() as connection:
        rows = connection.execute("SELECT body FROM otel_traj.histories WHERE body IS NOT NULL")
        return sorted(histories.zstd.decompress(body).decode() for (body,) in rows)


def test_a_message_is_stored_once_in_an_organisation_and_goes_with_its_last_history(database):
    long = [f"{n:04}" for n in range(1500)]
    held = {
        "long": history(*long),
        "branch": history(*long[:20], "branch"),
        "window": history(*long[10:30]),
        "foreign": history(long[0], organization_id="b"),
    }
    for holder, each in held.items():
        with database.transaction() as connection:
            hold(connection, holder, each)
    with database.transaction() as connection:
        histories.save(connection, [history(*long[:5], "never named by a row")])
    histories.delete_unused(database)
    assert stored_messages(database) == sorted([*long, "branch", long[0]])

    release(database, "long")
    assert stored_messages(database) == sorted([*long[:30], "branch", long[0]])
    with database.autocommit() as connection:
        loaded = histories.load(connection, [each.key for each in held.values()])
    assert held.pop("long").key not in loaded
    assert [loaded[each.key].messages() for each in held.values()] == [each.messages() for each in held.values()]


def test_a_deletion_spares_what_an_open_transaction_builds_on_until_that_fails(database):
    with database.transaction() as connection:
        hold(connection, "first", history("one", "two", "three"))
    with database.transaction() as connection:
        hold(connection, "second", history("one", "two", "other"))
        release(database, "first")
    assert stored_messages(database) == ["one", "other", "two"]

    with database.autocommit() as connection, connection.transaction(force_rollback=True):
        hold(connection, "third", history("one", "two", "other", "more"))
        release(database, "second")
    histories.delete_unused(database)
    assert stored_messages(database) == []
