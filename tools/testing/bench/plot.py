# SPDX-License-Identifier: GPL-2.0
"""The two plots, as SVG."""

from collections.abc import Iterable, Iterator

Figures = dict[str, float | None]

SERIES = {"c": ("C", "#777777"), "rust": ("Rust", "#d9541e"), "tcp": ("TCP", "#2a7ab0")}
WIDTH, LEFT, RIGHT, TOP = 720, 170, 650, 64


def text(x: float, y: float, words: str, anchor: str = "start", colour: str = "#222") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def document(title: str, height: int, body: Iterable[str]) -> str:
    legend = [
        text(LEFT + 70 * index, 44, f"&#9632; {label}", colour=colour)
        for index, (label, colour) in enumerate(SERIES.values())
    ]
    head = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"'
        ' font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LEFT}" y="22" font-size="15">{title}</text>',
    ]
    return "\n".join([*head, *legend, *body, "</svg>\n"])


def largest(rows: Iterable[Figures]) -> float:
    return max((value or 0 for figures in rows for value in figures.values()), default=0) or 1


def bars(rows: dict[str, Figures]) -> str:
    scale = (RIGHT - LEFT) / largest(rows.values())

    def shapes() -> Iterator[str]:
        for index, (name, figures) in enumerate(rows.items()):
            top = TOP + 50 * index
            yield text(LEFT - 8, top + 24, name, "end")
            for offset, (series, (_, colour)) in enumerate(SERIES.items()):
                if value := figures.get(series):
                    y, width = top + 13 * offset, value * scale
                    yield f'<path d="M{LEFT} {y}h{width:.1f}v12H{LEFT}z" fill="{colour}"/>'
                    yield text(LEFT + width + 4, y + 10, f"{value:,.0f}")

    return document("1 MiB messages in counted time, MB/s", TOP + 50 * len(rows), shapes())


def curves(rows: dict[str, Figures]) -> str:
    bottom, most = 320, largest(rows.values())
    xs = [LEFT + (RIGHT - LEFT) * index / max(1, len(rows) - 1) for index in range(len(rows))]

    def y_of(value: float) -> float:
        return bottom - (bottom - TOP) * value / most

    def shapes() -> Iterator[str]:
        for tick in range(0, int(most) + 1, 5):
            yield f'<path d="M{LEFT} {y_of(tick):.1f}H{RIGHT}" stroke="#ddd"/>'
            yield text(LEFT - 8, y_of(tick) + 4, f"{tick} MB/s", "end")
        for x, label in zip(xs, rows, strict=True):
            yield text(x, bottom + 20, label, "middle")
        yield text((LEFT + RIGHT) / 2, bottom + 40, "frames lost in each direction", "middle")
        for series, (_, colour) in SERIES.items():
            values = zip(xs, (figures.get(series) for figures in rows.values()), strict=True)
            points = " ".join(f"{x:.1f},{y_of(y):.1f}" for x, y in values if y is not None)
            yield f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2.5"/>'

    return document("64 KiB SENDs at 200 Mbit/s, 1 ms round trip", bottom + 55, shapes())
