"""The matrices that training takes: features with their labels, and the pages that are made from them."""
