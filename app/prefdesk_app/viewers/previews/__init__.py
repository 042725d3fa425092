"""Static previews of the HTML and SVG in a text, drawn by a process of their own."""
