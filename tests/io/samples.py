"""Write a table to a file."""


def written(folder, text):
    (folder / "edges.csv").write_text(text)
    return folder / "edges.csv"
