"""The stewards' web page. It needs the `console` extra."""
