from nightloop.verify.test_results.reader import Reader


class Python(Reader):
    pass
