"""Parsers of the standard output of a command."""

import json


def parse_json_output(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def parse_json_lines(output):
    return [json.loads(line) for line in output.split("\n")[:-1]]
