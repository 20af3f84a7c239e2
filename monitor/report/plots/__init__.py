"""The figures. Importing any of these modules imports Matplotlib."""
