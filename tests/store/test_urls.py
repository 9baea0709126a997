import sys

import pytest

import dataflow as df
from dataflow.store.urls import postgres_url, scrub, shown


@pytest.mark.parametrize("password", ["p@ss-w0rd", "w0rd/w0rd", "w0rd?x=1", "50%w0rd", "w0rd:#", "w0rd w0rd", "密w0rd"])
@pytest.mark.parametrize("query", ["", "?sslmode=require"])
def test_a_password_pasted_unescaped_is_read_whole_and_never_shown(password, query):
    from psycopg.conninfo import conninfo_to_dict

    address = f"postgresql+psycopg://me:{password}@127.0.0.1:1/runs{query}"
    read = conninfo_to_dict(postgres_url(address))
    assert (read["password"], read["host"], read["dbname"]) == (password, "127.0.0.1", "runs")
    assert shown(address) == f"postgresql+psycopg://me@127.0.0.1:1/runs{query}"
    assert "w0rd" not in scrub(f"{address} refused {password}")


def test_scrubbing_leaves_other_text_alone():
    text = "GET http://127.0.0.1:80/users/@me failed for me@example.org: wrong password"
    assert scrub(text) == text
    assert scrub("dbname=x password='a b' user=y") == "dbname=x password=*** user=y"


@pytest.mark.parametrize(
    ("module", "extra", "use"),
    [
        ("psycopg", "postgres", lambda: df.run(abs, 1, store="postgresql://127.0.0.1:1/x")),
        ("distributed", "dask", lambda: df.run_many(abs, [1], client=object())),
        ("opentelemetry.trace", "otel", df.Tracing),
    ],
)
def test_a_missing_extra_is_named(monkeypatch, module, extra, use):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(df.DataflowError, match=rf"pip install 'agent-dataflow\[{extra}\]'"):
        use()
