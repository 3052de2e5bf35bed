"""A bar chart as SVG, on a background of its own so that it reads in light and dark pages."""

_LABELS, _BARS, _ROW = 250, 400, 32


def bars(title, values):
    most, height = max(value for _, value in values), 56 + _ROW * len(values)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 {height}" role="img" '
        'font-family="system-ui, sans-serif" font-size="14" fill="#1c2330">',
        f'<title>{title}</title><rect width="720" height="{height}" rx="8" fill="#fff"/>',
        f'<text x="16" y="28" font-weight="600">{title}</text>',
    ]
    for number, (name, value) in enumerate(values):
        top, width = 44 + _ROW * number, _BARS * value / most
        colour = "#3b5bdb" if name.startswith("Webhook Inbox") else "#98a2b3"
        parts += [
            f'<text x="{_LABELS - 10}" y="{top + 17}" text-anchor="end">{name}</text>',
            f'<rect x="{_LABELS}" y="{top}" width="{width:.0f}" height="24" rx="3" fill="{colour}"/>',
            f'<text x="{_LABELS + width + 8:.0f}" y="{top + 17}">{value:,.0f}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
