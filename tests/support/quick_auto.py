"""Cuts the Auto estimators' rounds short, for tests that need the method's every step but not its accuracy."""

from hornbeam.auto import members


def shorten(monkeypatch):
    train = members._Learning._train

    def briefly(self, advance, step, least_wait, most_rounds):
        train(self, advance, step, least_wait, min(most_rounds, 2 * step + 1))

    monkeypatch.setattr(members._Learning, "_train", briefly)
