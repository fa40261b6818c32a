"""Generates CEL selectors, and asks kube-scheduler and Berth which devices each one selects.

Every expression gets a claim for all matching devices with admin access, so that one pod's answer is the whole set.
"""

import random

from cases import manifest
from controlplane import ApiError, ControlPlane, wait_for
from devices import GPU, MEMORY, MODELS, VERSIONS, G, claim, device_class, exactly, gpu, pool, using, wanted
from race import start_scheduler

NAMESPACE = "selectors"
# What each type can be made of. <T> stands for another expression of type T: bool, int, uint, double, string,
# list of ints, list of strings ("w"), quantity, version, or any attribute.
LEAVES = {
    "b": ["true", "false", f"{G}.healthy", f"has({G}.island)", f"'island' in {G}", f"{G}.?island.hasValue()",
          "'example.com' in device.attributes", "has(device.attributes['none.example.com'].x)"],
    "i": ["0", "1", "2", "3", "-1", "7", "0x10", "9223372036854775807", f"{G}.index", f"{G}.index", f"{G}['index']",
          f"{G}.?island.orValue(5)", "device.attributes['example.com'].numaNode", f"size({G})"],
    "u": ["0u", "1u", "5u", "18446744073709551615u"],
    "d": ["0.0", "1.5", "-2.0", "3e0", "1e6", ".25"],
    "s": ["''", "'A'", '"100"', "'-'", "' '", "'h\\u00e9 '", "r'\\d'", "'''GB'''", "'12'", "device.driver",
          f"{G}.productName", f"{G}.productName", f"{G}.architecture"],
    "l": ["[1, 2, 3]", "[3, 0]", "[2]"],
    "w": ["['L4', 'Hopper']", "['a', '']"],
    "q": [MEMORY, MEMORY, *(f"quantity('{text}')" for text in ("40Gi", "80Gi", "85G", "1.5Gi", "1000m", "-1k", "2e3"))],
    "v": [f"{G}.driverVersion", f"{G}.computeCapability", "semver('v8.0', true)",
          *(f"semver('{text}')" for text in ("550.90.7", "570.86.15-rc.1", "570.86.15-rc.a", "8.0.0+x"))],
    "a": [f"{G}.{name}" for name in ("index", "healthy", "productName", "driverVersion", "island")],
}
FORMS = {
    "b": ["<b> && <b>", "<b> || <b>", "!<b>", "<b> == <b>", "<b> ? <b> : <b>", "<i> == <i>", "<i> < <i>", "<i> >= <i>",
          "<i> != <i>", "<i> <= <d>", "<u> > <i>", "<u> == <u>", "<d> < <d>", "<s> == <s>", "<s> < <s>", "<s> != <s>",
          "<s>.contains(<s>)", "<s>.startsWith(<s>)", "<s>.endsWith(<s>)", "<s>.matches('^[AH]1.*B$')",
          "<s>.matches('(?i)l4|\\\\s')", "<i> in <l>", "<s> in <w>", "<l> == <l>", "<w> == <w>", "<l>.isSorted()",
          "<l>.all(x, x >= <i>)", "<l>.exists(x, 6 / x == <i>)", "<l>.exists_one(x, x > <i>)",
          "<l>.all(k, x, k < x)", "<w>.exists(x, <s>.contains(x))", "sets.contains(<l>, <l>)",
          "sets.intersects(<w>, <w>)", "sets.equivalent(<l>, <l>)", f"<q> == {MEMORY}", "<q>.isGreaterThan(<q>)",
          "<q>.isLessThan(<q>)", "<q>.isInteger()", "<v> == <v>", "<v>.isLessThan(<v>)", "<v>.isGreaterThan(<v>)",
          "isQuantity(<s>)", "isSemver(<s>)", "isSemver(<s>, true)", "cel.bind(y, <i>, y * y > y)", "<a> == <a>",
          "<a> != <a>", "<a> < <a>", "<a> == <d>", "<a> && <b>", "type(<a>) == int", "<l>[?<i>].hasValue()",
          "optional.ofNonZeroValue(<s>).hasValue()", f"{G}.exists(k, k == 'island' && <b>)"],
    "i": ["<i> + <i>", "<i> - <i>", "<i> * <i>", "<i> / <i>", "<i> % <i>", "-<i>", "<b> ? <i> : <i>", "size(<s>)",
          "<l>.size()", "<w>.size()", "<l>[<i>]", "<l>.sum()", "<l>.max()", "<l>.min()", "<l>.indexOf(<i>)",
          "<l>.lastIndexOf(<i>)", "<s>.indexOf(<s>)", "<s>.indexOf(<s>, <i>)", "<s>.lastIndexOf(<s>)",
          "<s>.lastIndexOf(<s>, <i>)", "int(<d>)", "int(<u>)", "int(<s>)", "<q>.compareTo(<q>)", "<q>.asInteger()",
          "sign(<q>)", "<v>.compareTo(<v>)", "<v>.major()", "<v>.minor()", "<v>.patch()", "{1: 4, 2: 5}[<i>]",
          f"{G}.?island.optMap(n, n + <i>).orValue(9)", f"{G}.?island.value()", "<l>[?<i>].or(optional.of(4)).value()",
          "size(<a>)", "int(<a>)", "<a> + <i>"],
    "u": ["<u> + <u>", "<u> - <u>", "<u> * <u>", "<u> / <u>", "uint(<i>)", "uint(<d>)"],
    "d": ["<d> + <d>", "<d> * <d>", "<d> / <d>", "double(<i>)", "<q>.asApproximateFloat()"],
    "s": ["<s> + <s>", "<s>.lowerAscii()", "<s>.upperAscii()", "<s>.trim()", "<s>.charAt(<i>)", "<s>.substring(<i>)",
          "<s>.substring(<i>, <i>)", "<s>.replace(<s>, <s>)", "<s>.replace(<s>, <s>, <i>)", "<w>.join(<s>)",
          "<s>.find('[0-9]+')", "string(<i>)", "string(<d>)", "string(<b>)", "<w>[0]", "<a>.lowerAscii()"],
    "l": ["<l> + <l>", "[int(<i>), int(<i>)]", "<l>.map(x, x + int(<i>))", "<l>.filter(x, x != <i>)",
          "<l>.map(x, x > 1, x * 2)", "<l>.transformList(k, x, k + x)", "[?optional.of(1), ?<l>[?<i>]]"],
    "w": ["<s>.split(<s>)", "<s>.split(<s>, <i>)", "<s>.findAll('[A-Z]*')", "<s>.findAll('[0-9]', <i>)"],
    "q": ["<q>.add(<q>)", "<q>.sub(<q>)", "<q>.add(5)", "<q>.sub(1)"],
}


def expression(rng: random.Random, kind: str = "b", depth: int = 3) -> str:
    if kind not in FORMS or depth == 0 or (depth < 3 and rng.random() < 0.35):
        return rng.choice(LEAVES[kind])
    text = rng.choice(FORMS[kind])
    for each in LEAVES:
        while f"<{each}>" in text:
            text = text.replace(f"<{each}>", f"({expression(rng, each, depth - 1)})", 1)
    return text


def cluster() -> list[dict]:
    room = {"cpu": "8", "memory": "8Gi", "pods": "100000"}
    gpus = [gpu(i, MODELS[i % 4], VERSIONS[i % 5], i % 3 != 0) for i in range(8)]
    return [manifest("v1", "Namespace", NAMESPACE, labels={"resource.kubernetes.io/admin-access": "true"}),
            manifest("v1", "Node", "only", status={"capacity": room, "allocatable": room}),
            device_class(GPU), *pool(GPU, "only", [gpus])]


def probe(name: str, text: str) -> list[dict]:
    own = claim(name, NAMESPACE, exactly(all=wanted(GPU, "All", text) | {"adminAccess": True}))
    pod = manifest("v1", "Pod", name, NAMESPACE, spec={"containers": [{"name": "main", "image": "x", "resources": {}}]})
    return [own, using(pod, [own])]


def answer_of(message: str) -> list[str] | str:
    return [] if "cannot allocate all claims" in message else message


def ask_kube_scheduler(plane: ControlPlane, texts: dict[str, str]) -> dict[str, list[str] | str]:
    """The devices or the error for each expression, by name. Leaves out those that the API server refuses."""
    accepted = []
    for name, text in texts.items():
        own, pod = probe(name, text)
        try:
            plane.create(own)
            accepted.append(pod)
        except ApiError as error:
            if error.status != 422:
                raise
    plane.create_all(accepted)
    scheduler = start_scheduler(plane, "kube", podInitialBackoffSeconds=3600, podMaxBackoffSeconds=3600)

    def conditions() -> dict | None:
        pods = plane.call("GET", f"/api/v1/namespaces/{NAMESPACE}/pods")["items"]
        found = {each["metadata"]["name"]: each["status"].get("conditions") for each in pods}
        return found if all(found.values()) else None

    found = wait_for(conditions, "answers", 600, 1)
    scheduler.kill()
    answers = {name: answer_of(each[0].get("message", "")) for name, each in found.items()}
    for each in plane.call("GET", f"/apis/resource.k8s.io/v1/namespaces/{NAMESPACE}/resourceclaims")["items"]:
        if allocation := each["status"].get("allocation"):
            answers[each["metadata"]["name"]] = [result["device"] for result in allocation["devices"]["results"]]
    return answers


def answers_in(explanation: dict) -> dict[str, list[str] | str]:
    """The same, from the output of `berth explain`."""
    answers = {}
    for each in explanation["pods"]:
        name = each["pod"].split("/")[1]
        answers[name] = [row[3] for row in each["devices"][name]] if each["feasible"] else answer_of(each["message"])
    return answers
