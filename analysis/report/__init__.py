"""The verdict as text, and the HTML report."""
