"""Serves metrics, probes, the debug API, the web page and the admission webhook.

The web page is plain HTML, CSS and ES modules in `page/`, which are read when Berth starts. Its
data comes from `page_data`. docs/images/screenshot.py takes the picture of it for the manual.
"""
