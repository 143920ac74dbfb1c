from nightloop.verify.test_results.reader import Reader


class Node(Reader):
    pass
