"""What a metric's name says about it. Every source, rule and page asks here."""
