"""Kafka as an input. `contract` says what is needed of a client library."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

from monitor.config.kafka import KafkaSettings
from monitor.daemon.feed import Feed, Partition, Position
from monitor.daemon.kafka.claim import Claim
from monitor.daemon.kafka.cluster import PythonCluster
from monitor.daemon.kafka.contract import Convert, OpenReader
from monitor.daemon.kafka.cursors import Cursors
from monitor.daemon.kafka.follower import Follower
from monitor.daemon.kafka.options import connection_options, librdkafka_options, uses_librdkafka
from monitor.daemon.kafka.prefetch import Prefetch
from monitor.daemon.kafka.reader import PythonReader
from monitor.errors import InputError


def open_feed(
    settings: KafkaSettings,
    topics: Iterable[str],
    positions: Mapping[Partition, Position],
    wake: Callable[[], None],
    identity: str,
) -> Feed:
    """Read every partition of `topics` from `positions` on. Does not wait for a broker.

    `wake` is called from another thread when there is something to take. `identity` names the
    state folder, and tells a restart from a second daemon.
    """
    connect = partial(PythonCluster, connection_options(settings))
    cursors = Cursors(frozenset(topics), positions, settings.start)
    reading = open_reader(settings), converter(settings)
    return Follower(connect, *reading, cursors, Claim(settings.group, identity), Prefetch(wake))


def open_reader(settings: KafkaSettings, keys: bool = False) -> OpenReader:
    """Only fetching differs by library: the rest is too little work to be worth a second one."""
    if not uses_librdkafka(settings):
        return partial(PythonReader, connection_options(settings), keys)
    from monitor.daemon.kafka.librdkafka import NativeReader

    return partial(NativeReader, {**librdkafka_options(settings), "group.id": settings.group}, keys)


def converter(settings: KafkaSettings) -> Convert:
    if settings.schema_registry is None:
        return lambda fetched: fetched
    try:
        from monitor.daemon.kafka.registry import Registry
    except ImportError:
        raise InputError("kafka.schema_registry needs `pip install 'pantau[avro]'`") from None
    return Registry(settings.schema_registry).convert
