"""Attributes, methods and allocation: build and walk binary search trees."""


class Node:
    def __init__(self, key: int) -> None:
        self.key = key
        self.left: Node | None = None
        self.right: Node | None = None

    def insert(self, key: int) -> None:
        if key < self.key:
            if self.left is None:
                self.left = Node(key)
            else:
                self.left.insert(key)
        elif self.right is None:
            self.right = Node(key)
        else:
            self.right.insert(key)

    def height(self) -> int:
        return 1 + max(child.height() if child else 0 for child in (self.left, self.right))


root, state = Node(32768), 1
for _ in range(60_000):
    state = state * 75 % 65537
    root.insert(state)
print(root.height())
