"""A shop with two customers, of whom Ann asks to be erased."""

from tests.feeds import Feed

CONTRACT = """
feed: shop
key: [id]
columns:
  id: string
  customer: string
  email: {type: string, sensitive: true}
  card: {type: string, sensitive: true}
  amount: int
lookups:
  people: {path: people.csv, key: code, columns: {code: string, name: {type: string, sensitive: true}, tier: string}}
rules:
  no_email: {expect: email is not null and amount > 0}
  odd_card: {column: card, pattern: "[0-9]{16}"}
  stranger: {column: customer, lookup: people}
gates:
  input.emails: {measure: count(email) / count(*), min: 0.5}
gold:
  by_tier:
    sql: select tier, sum(amount) as revenue from silver join people on customer = code group by 1
    reconcile:
      recon.revenue: {gold: sum(revenue), silver: sum(amount)}
  by_email:
    sql: select upper(email) as who, max(name) as name, sum(amount) as revenue from silver
      join people on customer = code group by 1
"""
HEAD = "id,customer,email,card,amount\n"
ANN, BOB = "CUST-ANN7,ann@example.com,4111111111111111", "CUST-BOB8,bob@example.com,5500000000000004"
VALUES = ["ann@example.com", "4111111111111111", "4111-1111", "Ann Miller", "Hidden Lane"]
NOTE = ("--note", "ticket 7")
ERASE = ("erase", "--subject", "customer=CUST-ANN7", *NOTE)


def shop(folder):
    feed = Feed(folder, CONTRACT)
    (folder / "people.csv").write_text("code,name,tier\nCUST-ANN7,Ann Miller,gold\nCUST-BOB8,Bob Stone,plain\n")
    return feed


def busy_shop(folder, *more):
    """Her values are in every table, in several versions, and in files that are held, replaced and withdrawn."""
    feed = shop(folder)
    feed.land("0.csv", f"{HEAD}b0,{BOB},1\n")
    feed.run(*more)
    feed.land(
        "1.csv",
        f"id,customer,email,card,amount,street\na1,{ANN},10,Hidden Lane\nb1,{BOB},20,gift for Ann Miller\n"
        f"a2,{ANN},-5,\na3,{ANN},ERROR,\na4,CUST-ANN7,ann@example.com,4111-1111,7,\na5,CUST-ANN7,Hidden Lane\n"
        "ann@example.com,cut\nb2,CUST-BOB8,cut\n",
    )
    feed.land("2.csv", f"{HEAD}a6,{ANN},100\nb3,{BOB},200\n")
    feed.land("held.csv", f"id,customer,email,card\na7,{ANN}\n")
    feed.run(*more)
    feed.land("2.csv", f"{HEAD}a6,{ANN},30\nb3,{BOB},40\n")
    feed.run(*more)
    feed("redrive", "--where", "id = 'a2'", "--set", "amount = 5", "--note", "Ann Miller rang", *more)
    return feed


def revenue(feed):
    return dict(feed.rows("gold/by_tier", "tier", "revenue"))
