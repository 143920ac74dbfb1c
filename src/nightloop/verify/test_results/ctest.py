from nightloop.verify.test_results.reader import Reader


class Ctest(Reader):
    pass
