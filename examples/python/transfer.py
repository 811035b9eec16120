"""Four threads move money between two accounts. Each transfer is a transaction, so none is lost."""

from concurrent.futures import ThreadPoolExecutor

import lakegate

accounts = lakegate.connect().create_table("python.accounts", "id bigint, balance bigint", if_not_exists=True)
accounts.overwrite([{"id": 1, "balance": 100}, {"id": 2, "balance": 0}])


def move_thirty(transaction: lakegate.Transaction) -> bool:
    balance = {row["id"]: row["balance"] for row in transaction.rows("id IN (1, 2)")}
    if balance[1] < 30:
        return False
    transaction.merge([{"id": 1, "balance": balance[1] - 30}, {"id": 2, "balance": balance[2] + 30}], on="id")
    return True


with ThreadPoolExecutor(4) as pool:
    results = list(pool.map(accounts.transaction, [move_thirty] * 4))
print(f"{sum(result.value is True for result in results)} of 4 transfers had the funds")
print(accounts.scan().sort_by("id").to_pylist())
