from hpcplane.model.vendors.google import GoogleStorage


def test_a_tier_in_quotes_is_the_same_tier():
    assert GoogleStorage(throughput_mbps_per_tib="500").throughput_mbps_per_tib == 500
