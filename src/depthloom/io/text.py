from depthloom.io.table import delimiter_of, is_number, may_be_thousands, split  # noqa: F401  # ALIAS


def to_float(field):
    return float(field.replace(",", "."))


def filled_lines(lines):
    return ((n, line) for n, line in enumerate(lines, 1) if line.strip(' \t\r\n,;"\xa0\x1a'))
