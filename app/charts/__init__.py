"""Series to plotly figures and SVG previews."""
