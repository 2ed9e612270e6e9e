import re


def score(prompt, text):
    if not re.search(r"account \d{8}\b", text):
        return 0, "the note must give the account number"
    return (0, 'write "refund" for "payback"') if "payback" in text else (1, "")
