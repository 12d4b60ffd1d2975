"""How many ordinary requests come out right, on the corpus's templates and TRL's.

python -m benchmarks.requests
"""

from collections import Counter

from benchmarks.common import print_table
from chat_templating import ChatTemplate
from tests.requests import REQUESTS, has_tools, verdict
from tests.support import corpus_template, corpus_templates, trl_templates


def verdicts() -> dict[tuple[str, str], str]:
    """By template and request. A request with tools counts only where the template has tools."""
    sources = trl_templates() | {name: corpus_template(name) for name in corpus_templates()}
    results = {}
    for name, source in sources.items():
        template = ChatTemplate(source)
        takes_tools = has_tools(template)
        for kind, request in REQUESTS.items():
            if takes_tools or request.tools is None:
                results[name, kind] = verdict(template, request)
    return results


def main() -> None:
    results = verdicts()
    counts = Counter(result if result in ("right", "wrong") else "refused" for result in results.values())
    row = [len({name for name, _ in results}), len(results), counts["right"], counts["refused"], counts["wrong"]]
    print_table(["templates", "requests", "right", "refused", "silently wrong"], [row])
    others = [[*key, " ".join(result.split())[:110]] for key, result in results.items() if result != "right"]
    print_table(["template", "request", "result"], others)


if __name__ == "__main__":
    main()
