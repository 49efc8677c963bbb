# words.pl FILE THREADS: each thread indexes the words of the file by their neighbours.
use strict;
use warnings;
use threads;

my ($path, $threads) = @ARGV;

sub index_words {
    my (%after, $previous);
    open my $file, '<', $path or die "$path: $!";
    while (my $line = <$file>) {
        for my $word (split /\W+/, $line) {
            push @{ $after{ $previous // '' }{$word} }, "line $.";
            $previous = $word;
        }
    }
    return scalar keys %after;
}

print $threads > 1 ? map { $_->join } map { threads->create(\&index_words) } 1 .. $threads
                   : index_words(), "\n";
