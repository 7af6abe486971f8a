"""Draws the start-up times as an SVG chart."""

from html import escape

from results import Result, format_seconds

WIDTH, LEFT, LONGEST_BAR = 860, 250, 450
TOP, BAR, GROUP = 84, 15, 64
SERIES = (
    ("alone", "Cold", "#8c8c8c"),
    ("warm", "A new container on a warm kcache", "#1f6fb5"),
    ("own", "The framework's own cache, warm", "#cfcfcf"),
)


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f"<text x='{x:.1f}' y='{y}' {style}>{escape(words)}</text>"


def box(x: float, y: float, width: float, colour: str) -> str:
    return f"<rect x='{x}' y='{y}' width='{width:.1f}' height='{BAR - 2}' fill='{colour}'/>"


def draw_legend() -> list[str]:
    shapes, x = [], 16
    for _, title, colour in SERIES:
        shapes += [box(x, 47, BAR - 2, colour), text(x + 19, 58, title)]
        x += 50 + 7 * len(title)
    return shapes


def draw_job(job: Result, top: int, scale: float) -> list[str]:
    shapes = [text(LEFT - 12, top + BAR + 11, job.title, "text-anchor='end' font-size='13'")]
    for index, (mode, _, colour) in enumerate(SERIES):
        y, width = top + index * BAR, max(job.seconds(mode) * scale, 1.5)
        label, style = format_seconds(job.seconds(mode)), "fill='#555'"
        if mode == "warm":
            ratio = job.seconds("alone") / job.seconds(mode)
            label += f", {ratio:.{int(ratio < 10)}f}× faster" if ratio > 1 else ""
            style = f"fill='{colour}' font-weight='bold'"
        shapes += [box(LEFT, y, width, colour), text(LEFT + width + 6, y + 11, label, style)]
    return shapes


def draw(jobs: list[Result]) -> str:
    """The bars share one linear scale, and the longest cold start comes first."""
    jobs = sorted(jobs, key=lambda job: -job.seconds("alone"))
    scale = LONGEST_BAR / max(job.seconds(mode) for job in jobs for mode, _, _ in SERIES)
    machines = sorted({job.machine for job in jobs})
    bottom = TOP + GROUP * len(jobs)
    height = bottom + 16 * len(machines) + 6
    shapes = [
        f"<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' height='{height}' "
        "font-family='Helvetica, Arial, sans-serif' font-size='12'>",
        "<rect width='100%' height='100%' fill='white'/>",
        text(16, 30, "Time from the imports to a checked result", "font-size='17' font-weight='bold'"),
        *draw_legend(),
    ]
    for index, job in enumerate(jobs):
        shapes += draw_job(job, TOP + GROUP * index, scale)
    for index, machine in enumerate(machines):
        shapes.append(text(16, bottom + 8 + 16 * index, machine, "fill='#555' font-size='11'"))
    return "\n".join([*shapes, "</svg>\n"])
