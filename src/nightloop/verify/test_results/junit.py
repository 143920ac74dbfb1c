from nightloop.verify.test_results.reader import Reader


class JUnit(Reader):
    pass
